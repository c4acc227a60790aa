// The steps of a template's build. What they set goes into the session, and so into its snapshot.

import { messageOf } from "../../lib/errors.ts";
import type { BuildStep, StepEvent } from "../contract.ts";
import { makeDirectories } from "../files/entries.ts";
import { environmentOf } from "../processes/launch.ts";
import { invalid } from "../protocol/failure.ts";
import { jsonLines } from "../protocol/json-lines.ts";
import type { Session, Settings } from "../session.ts";
import { provideAccount } from "./account.ts";
import { copyStep } from "./copy.ts";
import { type Print, runShell } from "./shell.ts";
import { startTemplate } from "./start.ts";
import { expandVariables } from "./variables.ts";

interface StepContext {
  readonly session: Session;
  readonly archive: AsyncIterable<Uint8Array>;
  readonly print: Print;
  set(settings: Partial<Settings>): void;
  /** Fills in variables, as Docker does outside RUN. */
  expand(text: string): string;
}

type Step = (args: readonly string[], context: StepContext) => Promise<void> | void;

const STEPS: Record<BuildStep["type"], Step> = {
  ACCOUNT: provideAccount,
  async RUN([script = "", user = ""], { session, print }) {
    const failure = await runShell(script, session.caller(user), print).failure;
    if (failure) throw invalid(`the command ended with ${failure}`);
  },
  COPY: ([source = "", destination = "", ...rest], { session, archive, expand }) =>
    copyStep([source, expand(destination), ...rest], archive, session.caller("")),
  ENV(pairs, { session, set, expand }) {
    const added = pairs.flatMap((name, i) => (i % 2 ? [] : [[name, expand(pairs[i + 1] ?? "")]]));
    if (added.some(([name = ""]) => !/^[^=]+$/.test(name)))
      throw invalid('the name of a variable cannot be empty or hold "="');
    set({ envVars: { ...session.settings.envVars, ...Object.fromEntries(added) } });
  },
  WORKDIR([path = ""], { session, set, expand }) {
    const caller = session.caller("");
    const defaultWorkdir = caller.resolve(expand(path));
    makeDirectories(defaultWorkdir, caller.otherUser);
    set({ defaultWorkdir });
  },
  USER([user = ""], { session, set, expand }) {
    const [name = ""] = expand(user).split(":");
    set({ defaultUser: session.caller(name).account.name });
  },
  START: ([startCommand, readyCommand], { set }) => set({ startCommand, readyCommand }),
  TRY: (_, { session, print }) => startTemplate(session, print),
};

export function buildStep({ type, args }: BuildStep, request: Request, session: Session): Response {
  return jsonLines(request, async (send) => {
    const tell = (event: StepEvent) => send(event);
    try {
      await STEPS[type](args, {
        session,
        archive: request.body ?? new Blob([]).stream(),
        print: (output) => tell({ output }),
        set(settings) {
          session.settings = { ...session.settings, ...settings };
        },
        expand: (text) => expandVariables(text, environmentOf(session.caller(""))),
      });
      await tell({ done: true });
    } catch (error) {
      await tell({ error: messageOf(error) });
    }
  });
}
