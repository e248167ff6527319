// Sends the form without leaving the page, because no browser lets a new page fill in the file that was chosen.
"use strict";

const importPart = document.getElementById("import");

// A preview is of the file and options that it was made from.
importPart.addEventListener("input", () => document.getElementById("outcome").replaceChildren());

importPart.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  const { file } = form.elements;
  const refusal = document.getElementById("refusal");
  const refuse = (textContent) => {
    refusal.replaceChildren(Object.assign(document.createElement("p"), { className: "notice failed", role: "alert", textContent }));
    refusal.scrollIntoView({ block: "nearest" });
  };
  if (file.files[0].size > file.dataset.maxBytes) return refuse(file.dataset.tooLarge);
  const body = new FormData(form, submitter);
  const buttons = [...form.querySelectorAll("button")];
  for (const button of buttons) button.disabled = true;
  try {
    const page = await fetchPage(form.action, { method: "POST", body });
    const fresh = page.getElementById("import");
    if (!fresh) return refuse(page.querySelector("main h1 + p").textContent);
    refusal.replaceChildren(...page.getElementById("refusal").childNodes);
    replacePart(importPart, fresh);
    document.querySelector("[role=alert], #outcome > *").scrollIntoView({ block: "nearest" });
  } catch (error) {
    refuse(`The file could not be sent: ${error.message}. If it has changed on disk, choose it again.`);
  } finally {
    for (const button of buttons) button.disabled = false;
  }
});
