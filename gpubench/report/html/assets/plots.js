// Enlarges and saves the plots.
const dialog = document.querySelector("dialog");
dialog.addEventListener("click", () => dialog.close());

// The browser's own "Save as PDF" keeps lines as lines, and embeds the fonts of any script.
function printAlone(address) {
  const image = new Image();
  image.className = "alone";
  image.src = address;
  image.addEventListener("load", () => {
    const style = document.createElement("style");
    style.textContent = `@page { size: ${image.naturalWidth + 1}px ${image.naturalHeight + 1}px; margin: 0; }`;
    document.body.append(image, style);
    addEventListener("afterprint", () => [image, style].forEach((added) => added.remove()), { once: true });
    print();
  });
}

for (const figure of all("figure")) {
  const [image, link] = all("img, a", figure);
  // The page holds each file once, so the link has no address if its file is the one shown.
  if (!link.href) link.href = image.src;
  figure.querySelector(".enlarge").addEventListener("click", () => {
    dialog.querySelector("div").replaceChildren(image.cloneNode());
    dialog.showModal();
  });
  figure.querySelector(".pdf").addEventListener("click", () => printAlone(link.href));
}
