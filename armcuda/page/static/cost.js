// The bar under the picture: the whole file's work and time at the active setting.

import { branchColour, branchName } from "./branches.js";
import { $, element, percent, setText } from "./dom.js";
import { failureOf, hasEstimate } from "./loading.js";
import { onFrame, state } from "./state.js";

function duration(seconds) {
  if (seconds < 0.1) return "under 0.1 s";
  const [unit, name] = seconds < 100 ? [1, "s"] : seconds < 6000 ? [60, "min"] : [3600, "h"];
  return `about ${+(seconds / unit).toPrecision(seconds < 1 ? 1 : 2)} ${name}`;
}

let shownPlan;

function renderShares(plan) {
  if (plan === shownPlan) return;
  shownPlan = plan;
  $("#shares").replaceChildren();
  $("#legend").replaceChildren();
  for (const [branch, share] of plan?.shares.entries() ?? []) {
    const bar = element("span", { hidden: share === 0 });
    const entry = element("li", {}, `${branchName(branch)}: ${percent(share)}`);
    bar.style.flexGrow = share * 100;
    const colour = `rgb(${branchColour(branch, plan.shares.length)})`;
    for (const part of [bar, entry]) part.style.setProperty("--colour", colour);
    $("#shares").append(bar);
    if (share) $("#legend").append(entry);
  }
}

onFrame(() => {
  if (!state.file) return;
  const { plan, estimate } = failureOf(state.pane) ? {} : state.pane;
  renderShares(plan);
  setText($("#work"), plan ? percent(plan.work) : "–");
  setText($("#seconds"), estimate?.seconds ? duration(estimate.seconds) : "–");
  $("#seconds").classList.toggle("outdated", !hasEstimate(state.pane));
});
