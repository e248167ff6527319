// What only served pages do: keep every choice in the address, submit filters as they change, and copy commands.
"use strict";

if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);

// Puts parameters, each with a list of values, in the page's address and in whatever leads back to this view.
function remember(parameters) {
  function changed(address, forgotten) {
    const url = new URL(address);
    for (const [name, values] of Object.entries(parameters)) {
      url.searchParams.delete(name);
      for (const value of values) if (value) url.searchParams.append(name, value);
    }
    if (forgotten) url.searchParams.delete(forgotten);
    return url.pathname + url.search;
  }
  const here = changed(location.href);
  history.replaceState(null, "", here);
  for (const link of document.querySelectorAll("a[data-same-view]")) link.href = changed(link.href, link.dataset.sameView);
  for (const link of document.querySelectorAll("a[data-sign-in]")) link.search = new URLSearchParams({ next: here });
  for (const field of document.querySelectorAll("input[data-same-view]")) {
    field.value = new URLSearchParams(location.search).get(field.name) ?? "";
    field.disabled = !field.value;
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-remember]")) remember({ [target.name]: new FormData(target.form).getAll(target.name) });
});

// A form that the browser brings back from its memory is a new form, and not a double click on the old one.
addEventListener("pageshow", () => {
  for (const field of document.querySelectorAll("input[name=nonce]")) field.value = crypto.getRandomValues(new Uint32Array(4)).join("");
});

// Arrow keys change a closed select at every step, so the keyboard applies a filter with the form's button.
let usedPointer = false;
addEventListener("pointerdown", () => (usedPointer = true), true);
addEventListener("keydown", () => (usedPointer = false), true);
document.addEventListener("change", ({ target }) => {
  if (usedPointer && target.matches("[data-filters] select")) target.form.requestSubmit();
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  // The newer clipboard API is missing on a page that is served over plain http.
  if (document.execCommand("copy")) target.textContent = "Copied";
});
