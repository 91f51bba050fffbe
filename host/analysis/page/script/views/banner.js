// The banner at the top of a page, for figures that need a caveat.

import { h } from "../dom.js";
import { prose } from "../widgets.js";

export function bannerView(notices) {
  const notice = ({ title, about, text }) =>
    h("p.notice", { role: "note" }, h("b", title), h("span", about != null && `${about}: `, prose(text)));
  return notices.length > 0 && h("div.banner", { id: "banner" }, notices.map(notice));
}
