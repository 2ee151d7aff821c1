//! The clouds' routes, frames, signatures and variables, and embeddings on every host.

use std::{collections::BTreeMap, net::TcpListener};

use modelgov::{
    gate::{Effort, Gate, Settlement},
    model::{Evidence, Service, Tokens, Usage, WireFormat},
    witness::{Api, Environment, Keys, Witness, preflight},
};
use serde_json::{Value, json};

use crate::{
    cloud_samples::{chunk, chunks, converse_stream, exception},
    harness::{Exchange, Harness, environment, upstreams},
    http::{self, Message, Server},
    samples::{PLANNED, Sample, WRONG},
};

const CLOUDS: [WireFormat; 4] =
    [WireFormat::Bedrock, WireFormat::Vertex, WireFormat::Azure, WireFormat::CodeAssist];
const VERTEX: &str = "vertex/v1/projects/p/locations/us-east5/publishers";
const CLAUDE: &str = "us.anthropic.planned-1-v1:0";
const INVOKE_STREAM: &str =
    "bedrock/model/us.anthropic.planned-1-v1%3A0/invoke-with-response-stream";
const CONVERSE_STREAM: &str = "bedrock/model/planned-1/converse-stream";

fn before(upstream: &Server, environment: &Environment) -> Harness {
    let mut all = upstreams(&upstream.url());
    all.extend(CLOUDS.map(|format| (format, upstream.url())));
    Harness::new(&all, environment)
}

/// One request, which must reach the upstream as it was sent.
#[track_caller]
fn exchange(
    route: &str,
    request: &str,
    headers: &'static str,
    reply: Vec<u8>,
) -> (Message, Exchange) {
    let upstream = Server::start(move |_, peer| peer.reply(200, headers, &reply));
    let harness = before(&upstream, &Environment::new());
    let reply = harness.post(route, request);
    let [sent] =
        upstream.requests().try_into().unwrap_or_else(|_| panic!("{route}: {}", reply.text()));
    assert!(sent.start.ends_with(&format!("/{} HTTP/1.1", route.split_once('/').unwrap().1)));
    assert_eq!(sent.text(), request);
    (reply, harness.only_exchange())
}

fn counted(tokens: Tokens) -> Option<Settlement> {
    Some(Settlement::Complete(tokens.into()))
}

fn served(exchange: &Exchange) -> Vec<(&str, Evidence)> {
    exchange.sightings.iter().map(|it| (&*it.model.raw, it.evidence)).collect()
}

#[test]
fn a_body_format_is_read_alike_on_every_host() {
    let routes = [
        (Api::Messages, format!("bedrock/model/{CLAUDE}/invoke"), CLAUDE),
        (Api::Messages, "bedrock/anthropic/v1/messages".into(), PLANNED),
        (Api::Responses, "bedrock/openai/v1/responses".into(), PLANNED),
        (Api::Chat, "bedrock/v1/chat/completions".into(), PLANNED),
        (
            Api::Messages,
            format!("{VERTEX}/anthropic/models/a%4020250929:streamRawPredict"),
            "a@20250929",
        ),
        (Api::Gemini, format!("{VERTEX}/google/models/g:streamGenerateContent?alt=sse"), "g"),
        (Api::Gemini, "vertex/v1beta1/publishers/google/models/g:generateContent".into(), "g"),
        (
            Api::Chat,
            "vertex/v1/projects/p/locations/l/endpoints/openapi/chat/completions".into(),
            PLANNED,
        ),
        (Api::Messages, "azure/anthropic/v1/messages?beta=true".into(), PLANNED),
        (Api::Chat, "azure/openai/deployments/prod/chat/completions?api-version=1".into(), "prod"),
        (Api::Chat, "azure/models/chat/completions?api-version=1".into(), PLANNED),
    ];
    for (api, route, asked) in routes {
        for (streamed, model) in [(false, PLANNED), (true, PLANNED), (true, WRONG)] {
            let sample = Sample::new(api, streamed, PLANNED, model);
            let (reply, exchange) = exchange(&route, &sample.request, "", sample.reply().into());
            assert_eq!(exchange.intent.model.raw, asked);
            assert_eq!(exchange.intent.effort, Effort::Level("high".into()), "{route}");
            assert!(route.starts_with(&exchange.intent.format.to_string()));
            assert_eq!(served(&exchange), [(model, Evidence::Wire)], "{route}");
            assert_eq!(reply.text() == sample.reply(), model == PLANNED, "{route}");
            assert!(model == WRONG || exchange.settlement == counted(sample.tokens), "{route}");
        }
    }
}

#[test]
fn code_assist_has_geminis_bodies_in_an_envelope() {
    let sample = Sample::new(Api::Gemini, false, PLANNED, PLANNED);
    let request = format!(r#"{{"model":"asked","project":"p","request":{}}}"#, sample.request);
    let response: Value = serde_json::from_str(&sample.reply()).unwrap();
    let reply = format!("data: {}\r\n\r\n", json!({ "response": response, "traceId": "t" }));
    let route = "code_assist/v1internal:streamGenerateContent?alt=sse";
    let (_, exchange) = exchange(route, &request, "", reply.into());
    assert_eq!(
        (&*exchange.intent.model.raw, exchange.intent.max_output_tokens),
        ("asked", Some(500))
    );
    assert_eq!(served(&exchange), [(PLANNED, Evidence::Wire)]);
    assert_eq!(exchange.settlement, counted(sample.tokens));
}

#[test]
fn a_stream_of_frames_is_read_and_passed_on_unchanged() {
    let sample = Sample::new(Api::Messages, true, PLANNED, PLANNED);
    let frames = chunks(&sample.events).concat();
    // An application's profile does not say that Claude is behind it, but the body does.
    let profile = "bedrock/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Aapplication-inference-profile%2Fx";
    for route in [INVOKE_STREAM, &format!("{profile}/invoke-with-response-stream")] {
        let request = r#"{"anthropic_version":"bedrock-2023-05-31","max_tokens":9}"#;
        let (reply, exchange) = exchange(route, request, "", frames.clone());
        assert_eq!(reply.body, frames);
        assert_eq!(served(&exchange), [(PLANNED, Evidence::Wire)]);
        assert_eq!(exchange.settlement, counted(sample.tokens));
    }
}

#[test]
fn converse_rests_on_the_hosts_word() {
    let request = json!({
        "messages": [{ "role": "user", "content": [{ "text": "a" }, { "cachePoint": { "ttl": "1h" } }] }],
        "inferenceConfig": { "maxTokens": 500 }, "serviceTier": { "type": "priority" },
        "additionalModelRequestFields": { "output_config": { "effort": "low" } },
    });
    let frames = converse_stream().concat();
    let (reply, exchange) = exchange(CONVERSE_STREAM, &request.to_string(), "", frames.clone());
    assert_eq!(reply.body, frames);
    assert_eq!(served(&exchange), [(PLANNED, Evidence::Gateway)]);
    let Exchange { intent, settlement, .. } = exchange;
    assert_eq!((intent.effort, intent.service), (Effort::Level("low".into()), Service::Priority));
    assert!(intent.max_output_tokens == Some(500) && intent.caches_for_an_hour);
    let tokens =
        Tokens { input: 100, cached_input: 600, cache_write: 200, cache_write_1h: 100, output: 50 };
    assert_eq!(settlement, counted(tokens));
}

#[test]
fn no_second_model_works_beside_the_one_in_the_path() {
    let upstream = Server::answering("{}");
    let harness = before(&upstream, &Environment::new());
    let advisors = |models: &[&str]| {
        Vec::from_iter(models.iter().map(|it| json!({ "type": "advisor_20260301", "model": it })))
    };
    let converse = |fields| json!({ "additionalModelRequestFields": fields });
    for (route, request, words) in [
        (INVOKE_STREAM, json!({ "model": WRONG, "tools": advisors(&[WRONG]) }), "second model"),
        (INVOKE_STREAM, json!({ "tools": advisors(&[CLAUDE, WRONG, CLAUDE]) }), "second model"),
        (CONVERSE_STREAM, converse(json!({ "tools": advisors(&[WRONG]) })), "second model"),
        (CONVERSE_STREAM, converse(json!({ "fallbacks": [{ "model": WRONG }] })), "`fallbacks`"),
    ] {
        let reply = harness.post(route, request.to_string());
        assert!(reply.status() == 400 && reply.text().contains(words), "{request}");
    }
    assert!(upstream.requests().is_empty());
    let itself = json!({ "tools": advisors(&[CLAUDE]) });
    assert_eq!(harness.post(INVOKE_STREAM, itself.to_string()).status(), 200);

    // Anthropic writes this tool's definition, so the request's length does not bound its input.
    let shell = converse(json!({ "tools": [{ "type": "bash_20250124", "name": "bash" }] }));
    assert_eq!(harness.post(CONVERSE_STREAM, shell.to_string()).status(), 200);
    assert!(harness.close().0[1].intent.max_input_tokens > Some(4096));
}

#[test]
fn another_makers_model_is_booked_by_what_bedrock_counts() {
    let tokens = Tokens { input: 12, output: 5, ..Tokens::default() };
    let counts = "x-amzn-bedrock-input-token-count: 12\r\nx-amzn-bedrock-output-token-count: 5\r\n";
    let last =
        r#"{"amazon-bedrock-invocationMetrics":{"inputTokenCount":12,"outputTokenCount":5}}"#;
    for (operation, headers, reply) in [
        ("invoke", counts, br#"{"generation":"a"}"#.to_vec()),
        ("invoke-with-response-stream", "", [chunk(r#"{"generation":"a"}"#), chunk(last)].concat()),
    ] {
        let route = format!("bedrock/model/meta.llama/{operation}");
        let (_, exchange) = exchange(&route, r#"{"prompt":"a"}"#, headers, reply);
        assert_eq!(served(&exchange), [("meta.llama", Evidence::Gateway)]);
        assert_eq!(
            (exchange.settlement, exchange.intent.max_input_tokens),
            (counted(tokens), None)
        );
    }
}

#[test]
fn an_error_in_a_frame_is_passed_on_and_vouches_for_no_model() {
    for route in [INVOKE_STREAM, CONVERSE_STREAM] {
        let error = exception("throttlingException");
        let (reply, exchange) = exchange(route, "{}", "", error.clone());
        assert_eq!((reply.status(), reply.body), (200, error));
        assert_eq!(served(&exchange), []);
        assert_eq!(exchange.settlement, Some(Settlement::Failed(Usage::NONE)));
    }
    let broken = [&converse_stream()[..2], &[exception("modelStreamErrorException")]].concat();
    let (_, exchange) = exchange(CONVERSE_STREAM, "{}", "", broken.concat());
    let seen = Usage { output_bytes: 18, ..Usage::NONE };
    assert_eq!(exchange.settlement, Some(Settlement::Partial(seen)));
}

#[test]
fn a_refusal_after_the_head_is_a_frame_of_its_own() {
    let opening = |model| {
        chunk(&json!({ "type": "message_start", "message": { "model": model } }).to_string())
    };
    let mut damaged = opening(PLANNED);
    damaged[40] ^= 1;
    for (second, words) in [(opening(WRONG), "not planned"), (damaged, "damaged frame")] {
        let (first, (go_on, wait)) = (opening(PLANNED), std::sync::mpsc::sync_channel(1));
        let (sent, wait) = (first.clone(), std::sync::Mutex::new(wait));
        let upstream = Server::start(move |_, peer| {
            peer.begin("").and_then(|()| peer.chunk(&sent))?;
            wait.lock().unwrap().recv().unwrap();
            peer.chunk(&second).and_then(|()| peer.stall())
        });
        let harness = before(&upstream, &Environment::new());
        let mut socket = http::send("POST", &harness.url(INVOKE_STREAM), "", b"{}").unwrap();
        let mut reply = Message::read_head(&mut socket);
        go_on.send(()).unwrap();
        reply.read_body(&mut socket).expect("the stream ends properly");
        let last = reply.body.strip_prefix(&first[..]).unwrap();
        let of_headers = u32::from_be_bytes(last[4..8].try_into().unwrap()) as usize;
        assert_eq!(last, crate::cloud_samples::sealed(of_headers, &last[12..last.len() - 4]));
        let text = String::from_utf8_lossy(last);
        assert!(text.contains("validationException") && text.contains(words), "{text}");
    }
}

#[test]
fn a_refusal_has_the_shape_of_its_api_and_a_status_that_its_client_does_not_retry() {
    let upstream = Server::answering("");
    let harness = before(&upstream, &Environment::new());
    let body = json!({ "model": WRONG, "request": {} }).to_string();
    for (route, mark) in [
        (format!("bedrock/model/{WRONG}/converse"), "/message"),
        ("bedrock/anthropic/v1/messages".into(), "/type"),
        ("bedrock/openai/v1/responses".into(), "/error/param"),
        (format!("{VERTEX}/anthropic/models/{WRONG}:rawPredict"), "/type"),
        (format!("{VERTEX}/google/models/{WRONG}:generateContent"), "/error/status"),
        ("azure/anthropic/v1/messages".into(), "/type"),
        ("azure/openai/v1/responses".into(), "/error/param"),
        ("code_assist/v1internal:generateContent".into(), "/error/status"),
    ] {
        for (agent, status) in [("Boto3/1", 400), ("claude-cli/2", 409)] {
            let reply = http::call(
                "POST",
                &harness.url(&route),
                &format!("user-agent: {agent}\r\n"),
                &body,
            );
            let error: Value = serde_json::from_slice(&reply.body).unwrap();
            assert!(reply.status() == status && error.pointer(mark).is_some(), "{route}: {error}");
            assert_eq!(reply.header("x-amzn-errortype").is_some(), mark == "/message");
        }
    }
    for unknown in ["bedrock/guardrail/g/version/1/other", "bedrock/async-invoke"] {
        let reply = http::call("POST", &harness.url(unknown), "", "{}");
        assert!(reply.header("x-amzn-errortype").is_some(), "{unknown}: {}", reply.text());
    }
    assert!(upstream.requests().is_empty());
}

#[test]
fn a_route_that_runs_no_model_passes_and_an_unknown_one_does_not() {
    let upstream = Server::answering("{}");
    let harness = before(&upstream, &Environment::new());
    for (method, route, passes) in [
        ("POST", "bedrock/model/m/count-tokens", true),
        ("GET", "bedrock/inference-profiles?type=SYSTEM_DEFINED", true),
        ("POST", &format!("{VERTEX}/anthropic/models/count-tokens:rawPredict"), true),
        ("POST", &format!("{VERTEX}/google/models/g:countTokens"), true),
        ("GET", "azure/openai/v1/models", true),
        ("POST", "code_assist/v1internal:loadCodeAssist", true),
        ("GET", "code_assist/v1internal/operations/1", true),
        ("POST", "bedrock/guardrail/g/version/1/apply", true),
        ("POST", "bedrock/guardrail-checks/invoke", true),
        ("POST", "bedrock/async-invoke", false),
        ("POST", "bedrock/inference-profiles", false),
        ("POST", "bedrock/model/m/invoke-with-bidirectional-stream", false),
        ("POST", "bedrock/model/m/invoke/x/count-tokens", false),
        ("POST", "bedrock/model/m/%2e%2e/count-tokens", false),
        ("POST", &format!("{VERTEX}/google/models/imagen-4:predict"), false),
        ("POST", &format!("{VERTEX}/google/models/g%3AgenerateContent:countTokens"), false),
        ("GET", &format!("{VERTEX}/anthropic/models/a:rawPredict"), false),
        ("POST", "vertex/v1/projects/p/locations/l/batchPredictionJobs", false),
        ("POST", "azure/openai/deployments/d/images/generations", false),
        ("POST", "code_assist/v1internal:completeCode", false),
    ] {
        let status = http::call(method, &harness.url(route), "", "{}").status();
        assert_eq!(status, if passes { 200 } else { 400 }, "{route}");
    }
    assert!(upstream.requests().len() == 9 && harness.close().0.is_empty());
}

#[test]
fn on_azure_a_responses_body_only_repeats_the_deployment() {
    let sample = Sample::new(Api::Responses, true, "prod", "prod");
    for (headers, model) in [("x-ms-served-model: gpt-5.5\r\n", "gpt-5.5"), ("", "")] {
        let route = "azure/openai/v1/responses";
        let (_, exchange) = exchange(route, &sample.request, headers, sample.reply().into());
        assert!(exchange.intent.deployment && exchange.served == [model], "{exchange:?}");
    }
}

#[test]
fn an_azure_host_has_deployments_under_the_openai_key_too() {
    let sample = Sample::new(Api::Responses, false, "prod", "prod");
    // Every request goes to this proxy, so none can leave the machine.
    let proxy = Server::answering(sample.reply());
    for host in ["example.openai.azure.com", "example.api.cognitive.microsoft.com"] {
        let azure = [(WireFormat::OpenAi, format!("http://{host}/openai/v1"))];
        let harness = Harness::new(&azure.into(), &environment([("HTTP_PROXY", &proxy.url())]));
        harness.ask(&sample);
        let exchange = harness.only_exchange();
        assert!(exchange.intent.deployment && exchange.served == [""], "{host}: {exchange:?}");
    }
}

#[test]
fn embeddings_are_judged_and_booked() {
    let openai = json!({ "model": "served", "data": [], "usage": { "prompt_tokens": 7, "total_tokens": 7 } });
    let each = |count| json!({ "embeddings": { "statistics": { "token_count": count }, "values": [0.5] } });
    let gemini = json!({ "embeddings": [], "usageMetadata": { "promptTokenCount": 7 } });
    let path = ("an-embedding", Evidence::Gateway);
    for (route, reply, named) in [
        ("openai/embeddings", &openai, ("served", Evidence::Wire)),
        ("azure/openai/deployments/d/embeddings", &openai, ("served", Evidence::Wire)),
        ("gemini/v1beta/models/an-embedding:batchEmbedContents", &gemini, path),
        (
            &format!("{VERTEX}/google/models/an-embedding:predict"),
            &json!({ "predictions": [each(3), each(4)] }),
            path,
        ),
        (
            "bedrock/model/an-embedding/invoke",
            &json!({ "embedding": [1], "inputTextTokenCount": 7 }),
            path,
        ),
    ] {
        let request = r#"{"model":"asked","input":[[1,2]],"instances":[{"content":"a"}]}"#;
        let (answer, exchange) = exchange(route, request, "", reply.to_string().into());
        assert_eq!((answer.text(), served(&exchange)), (reply.to_string(), vec![named]));
        assert!(
            exchange.intent.max_output_tokens == Some(0)
                && exchange.intent.max_input_tokens.is_some()
        );
        assert_eq!(
            exchange.settlement,
            counted(Tokens { input: 7, ..Tokens::default() }),
            "{route}"
        );
    }
    let silent = br#"{"embedding":{"values":[1]}}"#.to_vec();
    let (_, exchange) = exchange("gemini/v1beta/models/e:embedContent", "{}", "", silent);
    assert_eq!(exchange.settlement, Some(Settlement::Partial(Usage::NONE)));
}

fn signed_by(key: &str) -> String {
    format!(
        "authorization: AWS4-HMAC-SHA256 Credential={key}/20260101/eu-west-1/bedrock/aws4_request, \
         SignedHeaders=host, Signature=theirs\r\n"
    )
}

#[test]
fn only_the_key_that_the_client_named_signs_again() {
    let upstream = Server::answering("{}");
    let keys = environment([("AWS_ACCESS_KEY_ID", "OURS"), ("AWS_SECRET_ACCESS_KEY", "secret")]);
    let harness = before(&upstream, &keys);
    let call = |headers: &str| http::call("POST", &harness.url(CONVERSE_STREAM), headers, "{}");
    assert!(call(&signed_by("OTHER")).text().contains("AWS_ACCESS_KEY_ID"));
    call(&signed_by("OURS"));
    call("authorization: Bearer token\r\n");
    call("");
    let [signed, bearer, bare] = upstream.requests().try_into().unwrap();
    let signature = signed.header("authorization").unwrap();
    assert!(signature.contains("Credential=OURS/") && !signature.contains("theirs"), "{signature}");
    assert_eq!([&bearer, &bare].map(|it| it.header("authorization")), [Some("Bearer token"), None]);
    assert_eq!(harness.close().0[0].settlement, Some(Settlement::Unsent));
}

#[test]
fn exported_keys_do_not_stand_in_for_those_of_another_account() {
    let upstream = Server::answering("{}");
    let bedrock = [(WireFormat::Bedrock, upstream.url())];
    let witness = Witness::start(&bedrock.into(), &Environment::new()).unwrap();
    let keys = json!({ "AccessKeyId": "ASIAY34FZKBOKEXAMPLE", "SecretAccessKey": "s", "SessionToken": "t" });
    witness.get_aws_keys_by(move |_| Ok(keys.to_string().into()));
    let harness = Harness::of(witness);
    let call = |key| {
        let headers = signed_by(key) + "x-amz-security-token: theirs\r\n";
        http::call("POST", &harness.url(CONVERSE_STREAM), &headers, "{}")
    };
    let refusal = call("ASIASP2TPHJSQEXAMPLE").text();
    assert!(refusal.contains("171436882533") && refusal.contains("609629065308"), "{refusal}");
    assert!(upstream.requests().is_empty());
    // Another key of the same account, and one of the older kind, whose id does not tell.
    for key in ["ASIAY34FZKBOLEXAMPLE", "ASIAJP2TPHJSQEXAMPLE"] {
        assert_eq!(call(key).status(), 200, "{key}");
    }
}

#[test]
fn a_permanent_key_from_a_credential_process_signs_only_for_itself() {
    let upstream = Server::answering("{}");
    let bedrock = [(WireFormat::Bedrock, upstream.url())];
    let witness = Witness::start(&bedrock.into(), &Environment::new()).unwrap();
    let keys = json!({ "AccessKeyId": "OURS", "SecretAccessKey": "s" });
    witness.get_aws_keys_by(move |_| Ok(keys.to_string().into()));
    let harness = Harness::of(witness);
    let call = |key| http::call("POST", &harness.url(CONVERSE_STREAM), &signed_by(key), "{}");
    assert_eq!(call("OURS").status(), 200);
    assert!(call("OTHER").text().contains("AWS_ACCESS_KEY_ID"));
    let [signed] = upstream.requests().try_into().unwrap();
    assert!(signed.header("authorization").unwrap().contains("Credential=OURS/"));
}

#[test]
fn a_file_of_keys_is_looked_for_in_the_clients_workdir() {
    let (upstream, workdir) = (Server::answering("{}"), tempfile::tempdir().unwrap());
    let profile = "[default]\naws_access_key_id = OURS\naws_secret_access_key = secret\n";
    std::fs::write(workdir.path().join("keys"), profile).unwrap();
    let variables =
        [("AWS_SHARED_CREDENTIALS_FILE", "keys"), ("PWD", workdir.path().to_str().unwrap())];
    let harness = before(&upstream, &environment(variables));
    let reply = http::call("POST", &harness.url(CONVERSE_STREAM), &signed_by("OURS"), "{}");
    assert_eq!(reply.status(), 200, "{}", reply.text());
}

#[test]
fn a_request_that_is_signed_for_another_service_is_told_its_host() {
    // Every request would go to this proxy, so none can leave the machine.
    let proxy = Server::answering("{}");
    let variables = environment([
        ("HTTP_PROXY", &proxy.url()),
        ("AWS_ACCESS_KEY_ID", "OURS"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ]);
    let call = |host: &str, service: &str| {
        let hosts = [(WireFormat::Bedrock, format!("http://{host}"))];
        let harness = Harness::new(&hosts.into(), &variables);
        let signature = signed_by("OURS").replace("bedrock", service);
        let url = harness.url("bedrock/openai/v1/responses");
        http::call("POST", &url, &signature, r#"{"model":"m"}"#)
    };
    for service in ["bedrock-mantle", "aws-external-anthropic"] {
        let own = format!("{service}.eu-west-1.api.aws");
        call("bedrock-runtime.eu-west-1.amazonaws.com", service)
            .is_denial(400, &format!("--upstream bedrock=https://{own}"));
        assert_eq!(call(&own, service).status(), 200);
    }
    assert_eq!(call("bedrock-mantle.eu-west-1.api.aws", "bedrock").status(), 200);
    assert_eq!(proxy.requests().len(), 3);
}

#[test]
fn under_isolation_a_cloud_gets_only_the_makers_keys_that_a_tool_would_send_it() {
    let names =
        ["ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "GEMINI_API_KEY"];
    let variables = environment(names.map(|name| (name, name)));
    let keys = Keys::find(&variables, &["OPENAI_API_KEY".into()], false);
    let swapped = |others: &[(WireFormat, String)]| {
        let (cloud, socket) = (Server::answering("{}"), TcpListener::bind("127.0.0.1:0").unwrap());
        let hosts = others.iter().cloned().chain([(WireFormat::Azure, cloud.url())]).collect();
        let witness = Witness::start(&hosts, &variables).unwrap();
        let listener = witness.open_isolated(Gate::open().0, socket, &keys).unwrap();
        let url = format!("{}/openai/v1/models", listener.endpoints()[&WireFormat::Azure]);
        for name in names {
            let (_, token) = listener.access().into_iter().find(|it| it.0 == name).unwrap();
            assert_ne!(token, name);
            http::call("GET", &url, &format!("api-key: {token}\r\n"), "");
        }
        let sent = cloud.requests().into_iter().zip(names);
        Vec::from_iter(sent.map(|(request, name)| request.header("api-key") == Some(name)))
    };
    assert_eq!(swapped(&[]), [true, true, true, false]);
    let maker = Server::answering("{}");
    assert_eq!(swapped(&Vec::from_iter(upstreams(&maker.url()))), [false, false, true, false]);
}

#[test]
fn a_request_for_another_region_is_not_sent() {
    // Every request would go to this proxy, so none can leave the machine.
    let proxy = Server::answering("{}");
    let hosts = BTreeMap::from([
        (WireFormat::Bedrock, "http://bedrock-runtime.us-east-1.amazonaws.com".into()),
        (WireFormat::Vertex, "http://europe-west1-aiplatform.googleapis.com".into()),
    ]);
    let harness = Harness::new(&hosts, &environment([("HTTP_PROXY", &proxy.url())]));
    let reply = http::call("POST", &harness.url(CONVERSE_STREAM), &signed_by("K"), "{}").text();
    assert!(reply.contains("eu-west-1") && reply.contains("us-east-1"), "{reply}");
    let claude = format!("{VERTEX}/anthropic/models/a:rawPredict");
    harness.post(&claude, "{}").is_denial(400, "us-east5");
    assert!(proxy.requests().is_empty());
    assert_eq!(harness.post(&claude.replace("us-east5", "europe-west1"), "{}").status(), 200);
}

#[test]
fn a_client_of_another_azure_resource_is_not_sent_to_this_one() {
    let upstream = Server::answering("{}");
    let (ours, theirs) = ("AZURE_OPENAI_ENDPOINT", "ANTHROPIC_FOUNDRY_RESOURCE");
    let declared = BTreeMap::from([(WireFormat::Azure, upstream.url())]);
    let both = environment([(ours, &upstream.url()), (theirs, "another")]);
    preflight(&declared, &both).unwrap();
    let error = preflight(&declared, &environment([(theirs, "another")])).unwrap_err().to_string();
    assert!(error.starts_with(theirs), "{error}");

    let harness = Harness::new(&declared, &both);
    let set = BTreeMap::from_iter(harness.listener.environment().clouds);
    assert_eq!((&set[ours], &set[theirs], set.len()), (&Some(harness.url("azure")), &None, 3));
    let foundry = format!("{}/v1/messages", set["ANTHROPIC_FOUNDRY_BASE_URL"].as_ref().unwrap());
    http::call("POST", &foundry, "", "{}").is_denial(400, "another host");
    assert!(upstream.requests().is_empty());
}
