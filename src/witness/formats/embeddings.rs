//! Embeddings, as OpenAI, Gemini, Vertex AI and Bedrock give them. All of their usage is input.

use std::ops::Add;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    json::{Count, Length, Parts, Text},
    progress::Progress,
    request::{self, Ask, Contents, Many, RequestError},
};
use crate::model::Tokens;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    #[serde(alias = "requests", alias = "instances", alias = "inputs")]
    content: Many<Part>,
    #[serde(alias = "inputImage")]
    images: Option<Length>,
}

/// One input of a batch, or a part of one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    #[serde(alias = "parts")]
    content: Many<Part>,
    #[serde(alias = "inlineData", alias = "fileData", alias = "file_data", alias = "image_url")]
    inline_data: Option<Length>,
    image: Option<Length>,
    video: Option<Length>,
}

impl From<Part> for Contents {
    fn from(part: Part) -> Self {
        let media = [part.inline_data, part.image, part.video].into_iter().flatten();
        media.map(Self::medium).fold(part.content.0, Add::add)
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = request::parse(body)?;
    Ok(Ask {
        model: request.model,
        contents: request.content.0 + request.images.map(Contents::medium).unwrap_or_default(),
        max_output: Some(0),
        choices: Some(1),
        ..Ask::default()
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply<'a> {
    #[serde(borrow)]
    model: Option<Text<'a>>,
    #[serde(alias = "usageMetadata")]
    usage: Option<Usage>,
    /// Vertex AI counts each input apart.
    predictions: Parts<Prediction, Counted>,
    /// Amazon Titan.
    input_text_token_count: Count,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    #[serde(alias = "promptTokenCount", alias = "token_count")]
    prompt_tokens: Count,
    total_tokens: Count,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prediction {
    embeddings: Option<Box<Prediction>>,
    statistics: Option<Usage>,
}

#[derive(Default)]
struct Counted(u64);

impl Add for Counted {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Prediction> for Counted {
    fn from(prediction: Prediction) -> Self {
        let usage = prediction.embeddings.and_then(|it| it.statistics);
        Self(usage.map_or(0, |usage| usage.prompt_tokens.or_zero()))
    }
}

pub fn read(reply: Reply, progress: &mut Progress) {
    if reply.error.is_some() {
        return progress.fail();
    }
    progress.answers();
    // Azure has a short name for the only `ada` that embeds.
    let model = reply.model.as_ref().map(Text::as_ref);
    progress.name(model.map(|it| if it == "ada" { "text-embedding-ada-002" } else { it }));
    let usage = reply.usage.unwrap_or_default();
    let counts = [usage.prompt_tokens, usage.total_tokens, reply.input_text_token_count];
    let input = counts.into_iter().map(Count::or_zero).fold(reply.predictions.0.0, u64::max);
    if input > 0 {
        (progress.tokens, progress.counted) = (Tokens { input, ..Tokens::default() }, true);
    }
}
