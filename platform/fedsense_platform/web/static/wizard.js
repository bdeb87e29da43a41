// Shows the words and options of each chosen method, and of no other.
function show() {
  for (const panel of document.querySelectorAll("[data-chooser]")) {
    panel.hidden = document.getElementById(panel.dataset.chooser).value !== panel.dataset.member;
  }
}

document.addEventListener("change", show);
// Going back restores what was chosen without a change event.
addEventListener("pageshow", show);
