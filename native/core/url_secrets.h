// The parts of a URL that may be credentials.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "core/text.h"

namespace wavetap {

constexpr std::string_view kMask = "***";

namespace urls {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kAfterScheme = "://";
// The path is the key at these, and at any host with "hook" in its name.
constexpr std::string_view kKeyedHosts[] = {"api.telegram.org", "maker.ifttt.com", "hc-ping.com",
                                            "ntfy.sh", "sctapi.ftqq.com"};
constexpr std::string_view kHookSegments[] = {"hook", "hooks", "webhook", "webhooks"};
constexpr size_t kShortestRandomSegment = 20;

inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_alphanumeric(char c) { return is_upper(c) || is_lower(c) || is_digit(c); }

template <size_t kCount>
bool is_among(const std::string_view (&names)[kCount], std::string_view name) {
  return std::find(names, names + kCount, name) != names + kCount;
}

// Removes and returns what comes before one of `stops`, or before a quote that closes the URL.
inline std::string_view take_until(std::string_view& text, std::string_view stops) {
  size_t end = 0;
  for (; end < text.size() && stops.find(text[end]) == kNowhere && text[end] != '"'; ++end) {
    if (text[end] == '\'' && (end + 1 == text.size() || !is_alphanumeric(text[end + 1]))) break;
  }
  std::string_view taken = text.substr(0, end);
  text.remove_prefix(end);
  return taken;
}

// Names have separators, and the hashes of commits have one case.
inline bool looks_random(std::string_view segment) {
  auto has = [&](auto kind) { return std::any_of(segment.begin(), segment.end(), kind); };
  return segment.size() >= kShortestRandomSegment && has(is_upper) && has(is_lower) &&
         has(is_digit) && std::all_of(segment.begin(), segment.end(), is_alphanumeric);
}

// A password may hold any character, so a login runs to the last @ before the next URL.
inline void mask_login(std::string_view& url, std::string& result) {
  size_t at = url.rfind('@');
  if (at == kNowhere || url.find_first_of(":@") > url.find('/')) return;
  // Or that was a port, and the @ is inside a query's value.
  bool may_be_query = url.find('=', url.find('?')) < at;
  url.remove_prefix(at);
  if (may_be_query) take_until(url, "&");
  result += kMask;
}

inline void mask_path(std::string_view& url, std::string& result) {
  std::string_view host = take_until(url, "/?#");
  result += host;
  host.remove_prefix(host.rfind('@') + 1);
  bool is_key = host.find("hook") != kNowhere || is_among(kKeyedHosts, take_part(host, ':'));
  while (starts_with(url, "/")) {
    url.remove_prefix(1);
    std::string_view segment = take_until(url, is_key ? "?#" : "/?#");
    bool is_secret = (is_key && !segment.empty()) || looks_random(segment);
    result.append("/").append(is_secret ? kMask : segment);
    is_key = is_among(kHookSegments, segment);
  }
}

// Any name may be a signature's. Without a scheme, a query is known only by its ?NAME=VALUE.
inline std::string masked_queries(std::string_view text) {
  std::string result;
  for (bool is_url = false, has_begun = false; !text.empty();) {
    if (starts_with(text, kAfterScheme)) is_url = has_begun = true;
    char mark = text.front();
    result += mark;
    text.remove_prefix(1);
    if (mark != '?' && !(has_begun && (mark == '&' || mark == '#'))) continue;
    std::string_view name = take_until(text, "=?&#");
    bool has_value = starts_with(text, "=") && !name.empty();
    bool is_bare_value = !has_value && is_url && mark == '?' && !name.empty();
    result += is_bare_value ? kMask : name;
    if (!has_value) continue;
    has_begun = true;
    text.remove_prefix(1);
    result.append("=").append(take_until(text, "&").empty() ? "" : kMask);
  }
  return result;
}

// Masks the logins, query values and webhook paths of the URLs in a word.
inline std::string masked(std::string_view word) {
  // The logins and paths first, since a password may hold a ?, and a query's value another URL.
  size_t scheme = word.find(kAfterScheme);
  std::string rest(word.substr(0, scheme));
  while (scheme != kNowhere) {
    size_t start = scheme + kAfterScheme.size(), next = word.find(kAfterScheme, start);
    std::string_view before = word.substr(0, scheme), url = word.substr(start, next - start);
    rest += kAfterScheme;
    mask_login(url, rest);
    if (ends_with(before, "http") || ends_with(before, "https")) mask_path(url, rest);
    rest += url;
    scheme = next;
  }
  return masked_queries(rest);
}

}  // namespace urls
}  // namespace wavetap
