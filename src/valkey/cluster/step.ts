// What a plan takes and gives. Nodes are named by their Pods.
import type { Health } from "../../runtime/controller/conditions.ts";
import type { SlotRange } from "../slots/slot-set.ts";
import type { RolloutStep } from "../steps/rollout.ts";

export interface ClusterInput {
  readonly shards: number;
  readonly replicas: number;
  /** Hand-picked ranges, by shard. */
  readonly slots?: readonly (readonly SlotRange[])[] | undefined;
  readonly durable: boolean;
  /** Clients can select a database other than 0. */
  readonly hasDatabases: boolean;
  /** Every slot has had an owner, so one without is a loss and no longer a beginning. */
  readonly formed: boolean;
  /** The id under which each Pod last answered. */
  readonly lastIds: Readonly<Record<string, string | undefined>>;
  /** The shard that last received slots. */
  readonly movingTo?: number | undefined;
  /** A backup or a restore is under way, so no new move begins. */
  readonly slotsHeld?: boolean;
  readonly acceptDataLoss: boolean;
  readonly handoverTo?: string | undefined;
}

/** A shard that is to get slots, and where from. Sizes are in bytes. */
export interface Intake {
  readonly shard: number;
  readonly maxMemory: number;
  readonly usedMemory: number;
  readonly sources: readonly {
    readonly pod: string;
    readonly ranges: readonly SlotRange[];
    /** Of all its slots. */
    readonly dataMemory: number;
  }[];
}

export interface MoveStep {
  readonly kind: "move";
  readonly from: string;
  readonly to: string;
  readonly ranges: readonly SlotRange[];
  readonly atomic: boolean;
  /** The shards of the whole reshard that may lack room. No slot moves until they are seen to have it. */
  readonly tight?: readonly Intake[];
}

export type ClusterStep =
  | RolloutStep
  | MoveStep
  | { readonly kind: "assign"; readonly pod: string; readonly ranges: readonly SlotRange[] }
  | { readonly kind: "replicate"; readonly pod: string; readonly primary: string }
  | { readonly kind: "promote"; readonly pod: string; readonly mode: "FORCE" | "TAKEOVER" }
  | { readonly kind: "reset"; readonly pod: string }
  | { readonly kind: "forget"; readonly id: string; readonly pods: readonly string[] }
  /** Clears marks that no longer stand between two nodes. */
  | { readonly kind: "close"; readonly pod: string; readonly slots: readonly number[] };

/** With no step, `health` says what is being waited for. */
export interface ClusterDecision {
  readonly health: Health;
  readonly step?: ClusterStep;
}

export interface Meeting {
  readonly from: string;
  readonly to: string;
}
