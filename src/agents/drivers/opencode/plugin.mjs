// An OpenCode plugin. `run --format json` is silent while a tool works or a request waits for its
// retry, so this adds events for both. It also gives the agent's shell the user's own variables.
// modelgov defines OWN_VARIABLES above this line.

const say = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);

export const Modelgov = async () => ({
  event: async ({ event }) => {
    const status = event.type === "session.status" ? event.properties?.status : undefined;
    if (status?.type === "retry") {
      const delay_ms = Math.max(0, Math.round(status.next - Date.now()));
      say({ type: "modelgov_retry", message: status.message, delay_ms });
    }
  },
  "tool.execute.before": async ({ tool }, { args }) => {
    say({ type: "modelgov_tool", tool, target: args?.command ?? args?.filePath });
  },
  "shell.env": async (_, { env }) => {
    for (const [name, value] of Object.entries(OWN_VARIABLES)) env[name] ??= value ?? undefined;
  },
});
