import { $, ask, doing, onSubmit } from "./common.js";

// The token goes in localStorage, since a cookie would also be sent to every other port of this host.
function keep(token) {
  localStorage.token = token.trim().replace(/[^!-~]/g, "?");
}

// Takes the token out of the address that the server printed. Returns whether it had one.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) keep(token);
  history.replaceState(null, "", location.pathname);
  return Boolean(token);
}

const start = () =>
  doing("Loading…", async () => {
    const info = await ask("info");
    $("unlock").hidden = true;
    document.title = $("name").textContent = info.name;
    return (await import(`./${info.kind}.js`)).start(info);
  });

onSubmit("unlock", () => {
  keep($("token").value);
  $("token").value = "";
  start();
});
window.onhashchange = () => takeToken() && location.reload();
takeToken();
start();
