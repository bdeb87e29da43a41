// What every page does: local times, copying, confirming, and keeping itself fresh.
import { drawCharts } from "./charts.js";
import { keepLive } from "./live.js";

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const options = { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, options);
  }
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function askFirst(form, button) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = form.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "yes") return;
    button.ariaBusy = "true";
    form.submit();
  };
  dialog.showModal();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
});

// Links that look like buttons answer the space bar, as buttons do.
document.addEventListener("keydown", (event) => {
  if (event.key !== " " || !event.target.matches("a[role=button]")) return;
  event.preventDefault();
  event.target.click();
});

document.addEventListener("change", ({ target }) => {
  const { autosubmit, plots } = target.dataset;
  if (plots) {
    document.getElementById(plots).dataset.chart = target.selectedOptions[0].dataset.plot;
    drawCharts();
  } else if (autosubmit !== undefined) {
    target.form.requestSubmit(document.getElementById(autosubmit));
  }
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.dataset.confirm) {
    event.preventDefault();
    askFirst(form, button);
  } else if (form.getAttribute("method") === "post" && button && !("download" in button.dataset)) {
    button.ariaBusy = "true";
  }
});

// Going back shows a page as it was left, with its button still spinning.
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button[aria-busy]")) button.ariaBusy = null;
});

for (const input of document.querySelectorAll("[data-zone]")) {
  input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
localiseTimes(document);
drawCharts();
keepLive({ prepare: localiseTimes, updated: drawCharts });
document.querySelector("[aria-invalid=true]")?.focus();
