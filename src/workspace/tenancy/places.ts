// How many workspaces of a class a team may have. One that has a place keeps it.

import { keyOf } from "../../kube/resource.ts";
import { type Health, stalled } from "../../runtime/controller/conditions.ts";
import type { Workspace } from "../kinds.ts";

export class Places {
  /** Passes run side by side, so a place counts from the decision and not from its status. */
  readonly #taken = new Map<string, { uid: string; className: string }>();

  constructor(readonly declaredIn: (namespace: string) => readonly Workspace[]) {}

  /** Returns what stands in the way, if anything. */
  take(workspace: Workspace, most: number | undefined): Health | undefined {
    const { namespace, uid } = workspace.metadata;
    const className = workspace.spec.workspaceClassRef;
    if (most === undefined) return void this.forget(keyOf(workspace.metadata));
    const holders = this.declaredIn(namespace).filter((it) => this.#placeOf(it) === className);
    if (holders.length >= most && this.#placeOf(workspace) !== className)
      return stalled(
        "TooManyWorkspaces",
        `The WorkspaceClass ${className} allows ${most} in one namespace, stopped ones included. Delete one in ${namespace}, or have maxPerNamespace raised.`,
      );
    this.#taken.set(keyOf(workspace.metadata), { uid, className });
    return undefined;
  }

  forget(key: string): void {
    this.#taken.delete(key);
  }

  #placeOf({ metadata, status }: Workspace): string | undefined {
    const taken = this.#taken.get(keyOf(metadata));
    return taken?.uid === metadata.uid ? taken.className : status?.countedIn;
  }
}
