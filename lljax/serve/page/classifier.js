import { $, ask, button, count, doing, element, onSubmit, quoted, save, say } from "./common.js";

let info;
let current; // The input on show. Labels are offered only once it has been classified.

export async function start(first) {
  info = first;
  await refresh();
  if (info.reads === "vectors") return "This classifier reads vectors. Send them to POST /predict.";
  $("classify").hidden = false;
  $(info.reads === "text" ? "dropping" : "typing").hidden = true;
  $(info.reads === "text" ? "text" : "image").focus();
  onSubmit("classify", classifyText);
  onSubmit("correct", () => learn($("label").value));
  $("text").onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    $("classify").requestSubmit();
  };
  $("text").oninput = clear;
  if (info.reads === "images") {
    $("image").onchange = () => choose($("image").files[0]);
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => {
      event.preventDefault();
      choose(event.dataTransfer.files[0]);
    };
  }
  return info.examples ? "" : "It has no classes yet. Give it an example, and name its class.";
}

function clear() {
  current = null;
  $("results").replaceChildren();
  $("correct").hidden = true;
  say("");
}

// Makes an input the current one, and classifies it. `read` returns its fields for a request.
function classify(name, read) {
  clear();
  const example = { name };
  current = example;
  doing("Classifying…", async () => {
    try {
      example.input = await read(example);
      return await show(example);
    } catch (error) {
      if (example === current) throw error;
    }
  });
}

function classifyText() {
  const text = $("text").value;
  if (text.trim()) return classify(quoted(text), () => ({ texts: [text] }));
  clear();
  doing("", () => Promise.reject(new Error("The text is blank. Type some words.")));
}

const choose = (file) =>
  file &&
  classify(file.name, async (example) => {
    $("preview").hidden = true;
    const reader = new FileReader();
    await new Promise((onload, fail) => {
      const onerror = () => fail(new Error(`${file.name} cannot be read.`));
      Object.assign(reader, { onload, onerror }).readAsDataURL(file);
    });
    if (example === current) Object.assign($("preview"), { src: reader.result, hidden: false });
    return { images: [reader.result.split(",").pop()] };
  });

// Shows an input's best labels, unless another input has taken its place.
async function show(example) {
  await refresh();
  if (example !== current) return;
  const [answer] = info.examples ? await ask("predict", { ...example.input, k: 5 }) : [{ label: null, top: [] }];
  if (example !== current) return;
  $("results").replaceChildren(...answer.top.map(row));
  $("correct").hidden = info.read_only;
  return answer.label === null ? "None of these: it is like no class." : `Best label: ${answer.label}`;
}

const row = ({ label, probability }) =>
  element(
    "li",
    { className: "row" },
    element("span", { className: "grow" }, String(label)),
    element("meter", { value: probability, ariaLabel: "Probability" }),
    `${Math.round(100 * probability)}%`,
    !info.read_only && button("This is right", () => learn(label)),
  );

// The input boxes are read and cleared at once, since the user may type in them during the save.
async function learn(label) {
  const example = current;
  const typed = $("label").value;
  $("label").value = "";
  $(info.reads === "text" ? "text" : "image").focus({ preventScroll: true });
  const isSaved = await save({
    path: "learn",
    body: { ...example.input, labels: [label] },
    what: `${example.name} as ${label}`,
    verdict: (done) => verdict(example.name, label, done),
    update: () => show(example),
  });
  if (!isSaved && example === current) $("label").value ||= typed;
}

function verdict(name, label, done) {
  if (!done.added && !done.relabelled) return `Nothing changed: ${name} was already known as ${label}.`;
  const alike = done.alike.map(([one, other]) => ` ${one} is hard to tell from ${other}.`);
  return `Learnt ${name} as ${label}${done.new_classes.length ? ", a new class" : ""}.${alike.join("")}`;
}

async function refresh() {
  info = await ask("info");
  const labels = Object.keys(info.classes);
  const sizes = `${count(labels.length, "class", "classes")}, ${count(info.examples, "example")}`;
  $("about").textContent = sizes + (info.read_only ? " · read-only" : "");
  $("labels").replaceChildren(...labels.map((value) => element("option", { value })));
}
