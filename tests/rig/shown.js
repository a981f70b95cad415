// The words that a page shows, measured from Chromium's own layout and computed styles.
source => {
  document.open();
  document.write(source);
  document.close();
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const rgba = colour => {
    canvas.clearRect(0, 0, 1, 1);
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data].map(channel => channel / 255);
  };
  const chain = element => element ? [...chain(element.parentElement), element] : [];
  const legible = element => {
    const own = getComputedStyle(element);
    let behind = [1, 1, 1], opacity = 1;
    for (const each of chain(element)) {
      const style = getComputedStyle(each), [r, g, b, a] = rgba(style.backgroundColor);
      if (style.display == "contents") continue;
      opacity *= style.opacity * (/opacity\((.*?)\)/.exec(style.filter)?.[1] ?? 1);
      if (style.visibility != "visible") continue;
      behind = a == 1 ? [r, g, b] : behind && [r, g, b].map((top, i) => a * top + (1 - a) * behind[i]);
      if (style.backgroundImage != "none") behind = null;
    }
    const ink = rgba(own.webkitTextFillColor);
    const contrast = behind && own.textShadow == "none"
      ? ink[3] * Math.max(...behind.map((channel, i) => Math.abs(channel - ink[i]))) : 1;
    return own.visibility == "visible" && parseFloat(own.fontSize) >= 5 && opacity * contrast >= 0.1;
  };
  const windowOf = element => {
    let [left, top, right, bottom] = [0, 0, Infinity, Infinity], escapes = "";
    for (const each of chain(element).reverse()) {
      const style = getComputedStyle(each), box = each.getBoundingClientRect();
      const isBox = !["inline", "contents"].includes(style.display) && !/^table-(row|head|foot)/.test(style.display);
      if (escapes == "absolute" && style.position != "static") escapes = "";
      if (/^(inset\((50|100)%|circle\(0)/.test(style.clipPath)) return null;
      if (/absolute|fixed/.test(style.position) && /^rect\([01]px, [01]px/.test(style.clip)) return null;
      if (isBox && !escapes && each != document.body && each != document.documentElement) {
        const cuts = (overflow, size) => overflow != "visible" && (size < 5 || /hidden|clip/.test(overflow));
        if (cuts(style.overflowX, box.width)) [left, right] = [Math.max(left, box.left), Math.min(right, box.right)];
        if (cuts(style.overflowY, box.height)) [top, bottom] = [Math.max(top, box.top), Math.min(bottom, box.bottom)];
      }
      if (/absolute|fixed/.test(style.position) && escapes != "fixed") escapes = style.position;
    }
    return {left, top, right, bottom};
  };
  const walker = document.createTreeWalker(document.documentElement, NodeFilter.SHOW_TEXT), range = new Range();
  let text = "", last = null;
  while (walker.nextNode()) {
    const node = walker.currentNode, element = node.parentElement;
    const boxed = chain(element).findLast(each => getComputedStyle(each).display != "contents");
    if (!node.data.trim() || !boxed.checkVisibility() || !legible(element)) continue;
    if (element.matches("details:not([open])") || getComputedStyle(element).contentVisibility == "hidden") continue;
    const view = windowOf(element);
    for (const word of view ? node.data.matchAll(/\S+/g) : []) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const box = range.getBoundingClientRect();
      const width = Math.min(box.right, view.right) - Math.max(box.left, view.left);
      const height = Math.min(box.bottom, view.bottom) - Math.max(box.top, view.top);
      if (width < 1 || height < 4 || box.left > 2000) continue;
      const touches = last && !word.index && Math.abs(box.left - last.right) < 1 && box.top < last.bottom
        && last.top < box.bottom;
      text += (touches ? "" : " ") + word[0];
      last = box;
    }
  }
  return text;
}
