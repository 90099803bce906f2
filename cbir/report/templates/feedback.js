// Every piece of the command arrives quoted for the shell, so joining them is all that happens here.
for (const code of document.querySelectorAll("code[data-command]")) {
  const section = code.closest("section");
  const button = section.querySelector("button");

  const compose = () => {
    const verdicts = [...section.querySelectorAll("input:checked")].map((tick) => tick.value);
    code.textContent = [code.dataset.command, ...verdicts].join(" ");
    button.textContent = "Copy";
  };

  section.addEventListener("change", ({ target }) => {
    for (const tick of target.closest(".ticks").querySelectorAll("input")) {
      if (tick !== target) tick.checked = false;
    }
    compose();
  });

  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
  });

  compose();
}
