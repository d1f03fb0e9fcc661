// What the viewer has chosen lives in the address, so that it can be linked to and gone back from.
import { DAY, HOUR } from "./format.js";

export const SPANS = { hour: HOUR, day: DAY, week: 7 * DAY, month: 30 * DAY, year: 365 * DAY };

// `gateway` is null for this one's own nodes. `at` is the time in the chart's middle, or null to end it now.
export function chosen() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const at = Date.parse(asked.get("at"));
  return {
    gateway: asked.get("gateway"),
    node: asked.get("node"),
    span: Object.hasOwn(SPANS, asked.get("span")) ? asked.get("span") : "day",
    at: Number.isNaN(at) ? null : at,
  };
}

export function link({ gateway, node, span, at }) {
  const parts = { gateway, node, span, at: at && new Date(at).toISOString() };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
}
