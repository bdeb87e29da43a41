// An invitation follows the link's #, which a browser never sends. So the page adds it itself.

function showCommand() {
  const command = document.getElementById("command");
  if (!command) return;
  const url = new URL(command.dataset.url);
  const secrets = new URLSearchParams(url.hash.slice(1));
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of ["invite", "pin"]) {
    // The command is pasted into a shell, so a link may put nothing else into it.
    if (/^[\w-]+$/.test(given.get(name) ?? "")) secrets.set(name, given.get(name));
  }
  url.hash = secrets;
  command.querySelector("code").textContent = `${command.dataset.command} "${url}"`;
  document.getElementById("uninvited")?.toggleAttribute("hidden", secrets.has("invite"));
}

showCommand();
addEventListener("hashchange", showCommand);
