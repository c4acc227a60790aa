// A model of a Valkey cluster in Pods. It loses keys wherever a real one would.
import { expect } from "bun:test";
import { planCluster } from "../../../../src/valkey/cluster/plan.ts";
import { listSlots, SlotSet } from "../../../../src/valkey/slots/slot-set.ts";
import { wantedSize } from "../../../../src/valkey/steps/rollout.ts";
import { member } from "../members.ts";

const setOf = (slots) => SlotSet.of(slots.map((slot) => [slot, slot]));

export class Model {
  input = {
    shards: 3,
    replicas: 1,
    durable: false,
    formed: false,
    lastIds: {},
    acceptDataLoss: false,
  };
  pods = new Map();
  /** Nodes whose Pods have gone, which the others still list. */
  ghosts = [];
  /** A key is the number of its slot. */
  written = new Set();
  #counter = 0;

  constructor(
    readonly random,
    readonly version,
  ) {}

  get nodes() {
    return [...this.pods.values()].flatMap(({ node }) => node ?? []);
  }

  ownerOf(slot) {
    return this.nodes.find(({ slots }) => slots.has(slot));
  }

  write(slot) {
    const owner = this.ownerOf(slot);
    if (!owner || this.written.has(slot)) return;
    (owner.open.get(slot)?.peer ?? owner).keys.add(slot);
    this.written.add(slot);
  }

  /** The keys that a client, following redirects, would not find. */
  missing() {
    return [...this.written].filter((slot) => {
      const owner = this.ownerOf(slot);
      return !owner?.keys.has(slot) && !owner?.open.get(slot)?.peer.keys.has(slot);
    });
  }

  stop(name) {
    const pod = this.pods.get(name);
    if (pod.node) this.ghosts.push(pod.node);
    pod.node = undefined;
    pod.outdated = false;
  }

  /** Kubernetes and replication catch up, in their own time. */
  tick() {
    const members = this.members();
    const withSlots = members
      .filter(({ server }) => server?.cluster.myself.slots.length)
      .map(({ shard }) => shard);
    for (const shard of new Set([...Array(this.input.shards).keys(), ...withSlots])) {
      const size = wantedSize(
        members.filter((it) => it.shard === shard),
        this.input.replicas,
        false,
      );
      for (let i = 0; i < size; i++)
        if (!this.pods.has(`c-${shard}-${i}`))
          this.pods.set(`c-${shard}-${i}`, { outdated: false });
    }
    for (const pod of this.pods.values()) {
      if (this.random() < 0.5) continue;
      pod.node ??= {
        id: `id${++this.#counter}`,
        epoch: this.#counter,
        slots: new SlotSet(),
        keys: new Set(),
        open: new Map(),
        knows: new Set(),
      };
      const { node } = pod;
      // One set for both stands for replication that keeps up.
      if (this.nodes.includes(node.primary))
        Object.assign(node, { keys: node.primary.keys, synced: true });
    }
  }

  members() {
    const alive = this.nodes;
    const peerOf = (node, own) => ({
      id: node.id,
      host: [...this.pods].find(([, pod]) => pod.node === node)?.[0] ?? "",
      flags: [node.primary ? "slave" : "master", ...(alive.includes(node) ? [] : ["fail"])],
      primaryId: node.primary?.id,
      epoch: node.epoch,
      connected: alive.includes(node),
      slots: node.slots.ranges(),
      open: own
        ? [...node.open].map(([slot, { direction, peer }]) => ({ slot, direction, peer: peer.id }))
        : [],
    });
    const peers = new Map([...alive, ...this.ghosts].map((node) => [node, peerOf(node, false)]));
    return [...this.pods].map(([name, { node, outdated }]) => {
      if (!node) return member(name, undefined, { running: false, ready: false, outdated });
      const myself = peerOf(node, true);
      const upstream = node.primary && {
        up: node.synced && alive.includes(node.primary),
        hasSynced: node.synced,
      };
      const cluster = {
        myself,
        peers: [myself, ...[...node.knows].map((it) => peers.get(it))],
        migrating: false,
      };
      const role = node.primary ? "replica" : "primary";
      return member(
        name,
        { role, version: this.version, keys: node.keys.size, upstream, cluster },
        { outdated },
      );
    });
  }

  /** One pass, which is cut off after `reach` of the parts of its step. */
  pass(reach = Number.POSITIVE_INFINITY) {
    const plan = planCluster(this.members(), this.input);
    this.input.formed ||= plan.covered;
    for (const [name, { node }] of this.pods) if (node) this.input.lastIds[name] = node.id;
    const node = (name) => this.pods.get(name).node;
    const meet = () => {
      for (const { from, to } of plan.meetings) {
        node(from).knows.add(node(to));
        node(to).knows.add(node(from));
      }
    };
    for (const part of [meet, ...(plan.step ? this.#parts(plan.step, node) : [])].slice(0, reach))
      part();
    return plan;
  }

  #parts(step, node) {
    if (step.kind === "move") return this.#moveParts(step, node(step.from), node(step.to));
    if (step.kind === "forget")
      return step.pods.map(
        (pod) => () => node(pod).knows.delete(this.ghosts.find(({ id }) => id === step.id)),
      );
    const effects = {
      assign: () =>
        Object.assign(node(step.pod), {
          slots: node(step.pod).slots.union(SlotSet.of(step.ranges)),
        }),
      replicate: () =>
        Object.assign(node(step.pod), {
          primary: node(step.primary),
          keys: new Set(),
          synced: false,
        }),
      reset: () => Object.assign(node(step.pod), { primary: undefined, keys: new Set() }),
      promote: () => this.#promote(node(step.pod)),
      handover: () => this.#promote(node(step.to)),
      close: () => step.slots.map((slot) => node(step.pod).open.delete(slot)),
      restart: () => {
        const shard = step.pod.slice(0, -1);
        expect(
          [...this.pods].filter(
            ([name, pod]) =>
              name.startsWith(shard) && !pod.node && name !== step.pod && node(step.pod),
          ),
        ).toEqual([]);
        this.stop(step.pod);
      },
      shrink: () => {
        for (const { pod, shard, ordinal } of this.members()) {
          if (shard !== step.shard || ordinal < step.size) continue;
          this.stop(pod);
          this.pods.delete(pod);
        }
      },
    };
    return [effects[step.kind]];
  }

  #promote(heir) {
    const old = heir.primary;
    for (const node of this.nodes) {
      if (node.primary === old || node === old)
        Object.assign(node, { primary: heir, synced: node.synced || node === old });
      for (const mark of node.open.values()) if (mark.peer === old) mark.peer = heir;
    }
    Object.assign(heir, {
      primary: undefined,
      slots: old.slots,
      open: old.open,
      epoch: ++this.#counter,
    });
    Object.assign(old, { slots: new SlotSet(), open: new Map() });
  }

  #moveParts({ ranges, atomic }, from, to) {
    const moving = SlotSet.of(ranges);
    const carry = (share) => () => {
      for (const key of from.keys)
        if (moving.has(key) && this.random() <= share && from.keys.delete(key)) to.keys.add(key);
    };
    const giveOver = (slots) => {
      for (const key of from.keys) if (slots.has(key)) from.keys.delete(key);
      Object.assign(from, { slots: from.slots.minus(slots) });
      Object.assign(to, { slots: to.slots.union(slots), epoch: ++this.#counter });
    };
    if (atomic) return [() => [carry(1)(), giveOver(moving)]];
    // The marks of the slots that have keys, and of one more, stand for all.
    const marked = listSlots(ranges).filter((slot, i) => i === 0 || this.written.has(slot));
    const rest = moving.minus(setOf(marked));
    return [
      () => marked.map((slot) => to.open.set(slot, { direction: "importing", peer: from })),
      () => marked.map((slot) => from.open.set(slot, { direction: "migrating", peer: to })),
      carry(0.5),
      carry(1),
      () => [giveOver(rest), giveOver(setOf(marked)), marked.map((slot) => to.open.delete(slot))],
      () => marked.map((slot) => from.open.delete(slot)),
    ];
  }

  settle(limit = 1500) {
    for (let i = 0; i < limit; i++) {
      this.tick();
      const { health } = this.pass();
      if (health.state !== "reconciling") return health;
    }
    throw new Error(`it did not settle: ${JSON.stringify(this.pass())}`);
  }
}
