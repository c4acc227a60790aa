// Carries out a cluster's plan.

import type { Health } from "../../runtime/controller/conditions.ts";
import { OPERATOR } from "../config/credentials.ts";
import { BUS_PORT } from "../instance/layout.ts";
import type { ValkeyCommand } from "../protocol/connection.ts";
import { compareVersions } from "../protocol/info.ts";
import type { Snapshot } from "../servers/observe.ts";
import { holdWritesForSync } from "../steps/fork.ts";
import { failureOf, tryStep } from "../steps/take.ts";
import { wouldNotFit } from "./intake.ts";
import { migrate } from "./migration.ts";
import type { ClusterStep, Meeting, MoveStep } from "./step.ts";
import { slotShares } from "./survey.ts";

const ROLE_CHANGE_MS = 6000;
const AFTER_FAILED_MOVE_MS = 3000;

type ServerStep = Exclude<ClusterStep, { kind: "restart" | "shrink" }>;

export class ClusterSteps {
  constructor(readonly snapshot: Snapshot) {}

  /** A MEET that is lost is planned again. */
  async meet(meetings: readonly Meeting[]): Promise<void> {
    const byPod = Map.groupBy(meetings, ({ from }) => from);
    await Promise.allSettled(
      [...byPod].map(async ([pod, its]) => {
        const commands = its.map(({ to }): ValkeyCommand => {
          const { host, port } = this.#node(to).address;
          return ["CLUSTER", "MEET", host, port, BUS_PORT];
        });
        await this.snapshot.servers.change(pod, ...commands);
      }),
    );
  }

  /** Returns why it did not go through, if it did not. */
  async take(step: ServerStep, health: Health): Promise<Health | undefined> {
    const { instance } = this.snapshot;
    const objection = step.kind === "move" && (await this.#checkRoom(step, health));
    return objection || tryStep(instance, health, () => this.#send(step));
  }

  #checkRoom({ tight = [] }: MoveStep, health: Health): Promise<Health | undefined> {
    const { instance, servers } = this.snapshot;
    const sharesOf = (pod: string) => {
      const { slots, server } = this.#node(pod);
      return slotShares(servers.connection(pod), slots, server);
    };
    return wouldNotFit(tight, sharesOf).catch((err: unknown) => failureOf(instance, health, err));
  }

  async #send(step: ServerStep): Promise<unknown> {
    const { servers } = this.snapshot;
    switch (step.kind) {
      case "assign":
        return servers.change(step.pod, ["CLUSTER", "ADDSLOTSRANGE", ...step.ranges.flat()]);
      case "replicate":
        return this.#replicate(step.pod, step.primary);
      case "promote":
        return this.#promote(step.pod, ["CLUSTER", "FAILOVER", step.mode]);
      case "handover":
        return this.#promote(step.to, ["CLUSTER", "FAILOVER"]);
      case "reset":
        return servers.change(step.pod, ["CLUSTER", "RESET", "SOFT"]);
      case "forget":
        return Promise.all(
          step.pods.map((pod) => servers.tryChange(pod, ["CLUSTER", "FORGET", step.id])),
        );
      case "close":
        return servers.change(
          step.pod,
          ...step.slots.map((slot): ValkeyCommand => ["CLUSTER", "SETSLOT", slot, "STABLE"]),
        );
      case "move":
        return this.#move(step);
    }
  }

  async #replicate(pod: string, of: string): Promise<void> {
    const { servers, members } = this.snapshot;
    const primary = members.find((member) => member.pod === of);
    if (primary) await holdWritesForSync(this.snapshot, primary);
    await servers.change(pod, ["CLUSTER", "REPLICATE", this.#node(of).id]);
  }

  /** OK means only that it has begun, and asking again would start it over. */
  async #promote(pod: string, command: ValkeyCommand): Promise<void> {
    const { servers } = this.snapshot;
    await servers.change(pod, command);
    for (
      const until = performance.now() + ROLE_CHANGE_MS;
      performance.now() < until;
      await Bun.sleep(25)
    ) {
      if (await servers.connection(pod).isPrimary()) return;
    }
  }

  async #move({ from, to, ranges, atomic }: MoveStep): Promise<void> {
    const { servers, instance } = this.snapshot;
    const [source, target] = [this.#node(from), this.#node(to)];
    const migration = {
      source: servers.connection(from),
      target: servers.connection(to),
      sourceId: source.id,
      targetId: target.id,
      login: { ...target.address, username: OPERATOR, password: servers.login.passwords.operator },
      marksBlock: source.marksBlock || target.marksBlock,
      guard: instance.guard,
    };
    const outcome = await migrate(migration, ranges, atomic);
    // Each attempt forks the source.
    if (outcome === "failed") await Bun.sleep(AFTER_FAILED_MOVE_MS);
  }

  #node(pod: string) {
    const { server, internal } = this.snapshot.members.find((member) => member.pod === pod) ?? {};
    if (!server?.cluster || !internal) throw new Error(`${pod} did not answer`);
    const { cluster, version, replicas } = server;
    const marksBlock = replicas.length > 0 && compareVersions(version, "8.0") >= 0;
    const { id, slots } = cluster.myself;
    return { id, slots, server, address: internal, marksBlock };
  }
}
