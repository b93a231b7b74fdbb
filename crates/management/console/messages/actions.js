// What can be done with messages, depending on where they are held.

import { post, remove } from "../core/api.js";
import { t } from "../core/i18n.js";
import { attempt, confirm, openForm, toast } from "../ui/dialog.js";
import { field, input, suggesting } from "../ui/fields.js";
import { button } from "../ui/parts.js";

/** @typedef {Message & {vhost: string}} PlacedMessage */
/** @typedef {(selection: object) => Promise<{moved: number, remaining: number}>} Move */

/** @type {(done: string, remaining: number) => void} */
function report(done, remaining) {
  if (remaining === 0) toast(done);
  else
    toast(t("{done} {remaining:message|messages} could not be delivered, and stayed.", { done, remaining }), "warning");
}

/** @type {(move: Move, selection: object) => Promise<void>} */
export async function sendBack(move, selection) {
  const { moved, remaining } = await move(selection);
  report(t("Sent back {count:message|messages}.", { count: moved }), remaining);
}

/** @type {(vhost: string) => HTMLElement} */
const queueField = (vhost) =>
  field(
    t("To queue"),
    suggesting(input("to_queue", { required: true }), () => ["queues", vhost]),
  );

/** @type {(vhost: string, move: Move, selection: {ids: string[]} | {all: true}) => void} */
export const moveForm = (vhost, move, selection) =>
  openForm({
    title:
      "ids" in selection
        ? t("Move {count:message|messages}", { count: selection.ids.length })
        : t("Move all ready messages"),
    submit: t("Move"),
    content: queueField(vhost),
    async run({ to_queue }) {
      const { moved, remaining } = await move({ ...selection, to_queue });
      report(t("Moved {count:message|messages}.", { count: moved }), remaining);
    },
  });

/** @type {(vhost: string, selection: object) => Promise<void>} */
export async function replay(vhost, selection) {
  const { replayed, remaining } = await post(["lost", vhost, "replay"], selection);
  report(t("Replayed {count:message|messages}.", { count: replayed }), remaining);
}

/**
 * Counts the selection, and narrows it to what was counted.
 * @type {(vhost: string, selection: object) => Promise<{count: number, shown: object}>}
 */
async function countLost(vhost, selection) {
  const { discarded, as_of } = await post(["lost", vhost, "discard"], { ...selection, dry_run: true });
  return { count: discarded, shown: { ...selection, as_of } };
}

/** @type {(vhost: string, selection: object) => Promise<void>} */
export const replayAll = (vhost, selection) =>
  attempt(async () => {
    const { count, shown } = await countLost(vhost, selection);
    return confirm({
      title: t("Replay {count:message|messages}?", { count }),
      text: t("Each goes back to where it was dropped. What still cannot be delivered stays here."),
      submit: t("Replay"),
      run: () => replay(vhost, shown),
    });
  });

/** @type {(vhost: string, selection: object) => Promise<void>} */
export const replayForm = (vhost, selection) =>
  attempt(async () => {
    const { count, shown } = await countLost(vhost, selection);
    return openForm({
      title: t("Replay {count:message|messages} to a queue", { count }),
      submit: t("Replay"),
      content: queueField(vhost),
      run: ({ to_queue }) => replay(vhost, { ...shown, to_queue }),
    });
  });

/** @type {(vhost: string, selection: object) => Promise<void>} */
export const discard = (vhost, selection) =>
  attempt(async () => {
    const { count, shown } = await countLost(vhost, selection);
    return confirm({
      title: t("Discard {count:message|messages}?", { count }),
      text: t("What is discarded cannot be brought back."),
      submit: t("Discard"),
      async run() {
        const { discarded } = await post(["lost", vhost, "discard"], shown);
        toast(t("Discarded {count:message|messages}.", { count: discarded }));
      },
    });
  });

/** @param {PlacedMessage} message */
function delayedActions({ vhost, source, id }) {
  const path = ["delayed", vhost, source.name];
  const release = () =>
    confirm({
      title: t("Release this message now?"),
      text: t("It is routed at once, before it is due."),
      submit: t("Release now"),
      async run() {
        const { released } = await post([...path, "release"], undefined, { id });
        toast(t("Released {count:message|messages}.", { count: released }));
      },
    });
  const cancel = () =>
    confirm({
      title: t("Cancel this message?"),
      text: t("It will never be delivered."),
      submit: t("Cancel the message"),
      dismiss: t("Keep it"),
      async run() {
        const { cancelled } = await remove(path, { id });
        toast(t("Cancelled {count:message|messages}.", { count: cancelled }));
      },
    });
  return [button(t("Release now"), release), button(t("Cancel the message"), cancel, "danger")];
}

/** The buttons of one open message. @type {(message: PlacedMessage) => Child} */
export function actionsFor(message) {
  const [{ vhost, source, state }, ids] = [message, [message.id]];
  if (message.offset !== undefined) return null;
  if (state === "delayed") return delayedActions(message);
  if (state === "lost") {
    return [
      button(t("Replay"), () => attempt(() => replay(vhost, { ids })), "primary"),
      button(t("Replay to…"), () => replayForm(vhost, { ids })),
      button(t("Discard"), () => discard(vhost, { ids }), "danger"),
    ];
  }
  /** @type {Move} */
  const move = (selection) => post(["queues", vhost, source.name, "move"], selection);
  const { origin } = message;
  return (
    state === "ready" && [
      origin &&
        button(t("Send back to {name}", { name: origin }), () => attempt(() => sendBack(move, { ids })), "primary"),
      button(t("Move to…"), () => moveForm(vhost, move, { ids })),
    ]
  );
}
