// A box's value is its file's absolute path in hexadecimal, so that any name reaches the list exactly.
const boxes = [...document.querySelectorAll(".group input")];
const element = (id) => document.getElementById(id);
const pathBytes = (box) => Uint8Array.from(box.value.match(/../g), (pair) => parseInt(pair, 16));
const pathText = (box) => new TextDecoder().decode(pathBytes(box));
const ticked = () => boxes.filter((box) => box.checked);
const files = (count) => `${count} ${count === 1 ? "file" : "files"}`;

function compose() {
  const chosen = ticked();
  const paths = chosen.map(pathText);
  const megabytes = chosen.reduce((sum, box) => sum + Number(box.dataset.bytes), 0) / 1e6;
  const notSpare = chosen.filter((box) => !box.dataset.keeper).length;
  element("count").textContent = `${files(chosen.length)} to remove, ${megabytes.toFixed(1)} MB.`;
  element("caution").textContent = notSpare ? `${notSpare} of them ${notSpare === 1 ? "is" : "are"} not spare.` : "";
  element("list").textContent = paths.join("\n");
  element("save").disabled = !chosen.length;
  // As a line of text, a name with a line break or a byte that is not UTF-8 could lead to another file.
  element("copy").disabled = !chosen.length || paths.some((path) => /[\n\r\ufffd]/.test(path));
  element("copy").textContent = "Copy list";
}

// A spare file and its keeper are never both ticked, and one file of each group always stays.
document.querySelector(".groups").addEventListener("change", ({ target }) => {
  if (target.checked) {
    const others = [...target.closest(".group").querySelectorAll("input")].filter((box) => box !== target);
    for (const box of others) {
      if (box.dataset.keeper === target.value || box.value === target.dataset.keeper) box.checked = false;
    }
    if (others.every((box) => box.checked)) (others[0] ?? target).checked = false;
  }
  compose();
});

for (const [id, tick] of [["tick-spare", true], ["tick-none", false]]) {
  element(id).addEventListener("click", () => {
    for (const box of boxes) box.checked = tick && box.defaultChecked;
    compose();
  });
}

element("copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(`${element("list").textContent}\n`);
    element("copy").textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    element("list").parentElement.open = true;
    getSelection().selectAllChildren(element("list"));
    element("copy").textContent = "Selected";
  }
});

element("save").addEventListener("click", () => {
  const list = new Blob(ticked().flatMap((box) => [pathBytes(box), "\0"]));
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(list), download: "remove.txt" }).click();
});

compose();
