#pragma once

#include <string>
#include <string_view>

namespace sievegrad::detail {

inline std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    html += c == '&'   ? "&amp;"
            : c == '<' ? "&lt;"
            : c == '>' ? "&gt;"
            : c == '"' ? "&quot;"
                       : std::string(1, c);
  }
  return html;
}

/// A page that needs no other file. `title` is text, and `body` is HTML.
inline std::string html_page(std::string_view title, const std::string& body) {
  const std::string heading = escaped(title);
  return R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
body{font:15px sans-serif;max-width:64em;margin:2em auto;padding:0 1em;overflow-wrap:anywhere}
table{border-collapse:collapse}
td,th{padding:.2em .8em;text-align:left;border-bottom:1px solid #ddd}
figure{display:inline-block;vertical-align:top;margin:1em 2em 1em 0}
figcaption{max-width:26em}
svg{max-width:100%;height:auto;overflow:visible}
pre{white-space:pre-wrap}
.failed{color:#d1242f}
</style>
<title>)" +
         heading + "</title>\n<h1>" + heading + "</h1>\n" + body + "</html>\n";
}

}  // namespace sievegrad::detail
