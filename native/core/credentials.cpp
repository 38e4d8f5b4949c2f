#include "core/credentials.h"

#include <algorithm>

#include "core/text.h"
#include "core/url_secrets.h"

namespace wavetap {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kSecretEndings[] = {
    "token",  "secret",    "password", "passwd",     "passphrase",  "pass",
    "pwd",    "key",       "auth",     "credential", "credentials", "authorization",
    "bearer", "signature", "cookie",   "webhook",    "webhookurl",  "connectionstring"};
// These count only as a name's whole last word: GITHUB_PAT, but not --compat.
constexpr std::string_view kSecretWords[] = {"pat", "sig", "jwt", "sas",
                                             "otp", "pw",  "psk", "creds"};
// These count anywhere in a name, as in API_KEY_PROD.
constexpr std::string_view kSecretParts[] = {"secret", "password", "apikey", "accesskey"};
constexpr std::string_view kTokenPrefixes[] = {
    "hf_",   "sk-",   "ghp_", "gho_", "ghs_",    "glpat-",      "AKIA",      "ASIA",
    "xoxb-", "xoxp-", "eyJ",  "AIza", "nvapi-",  "github_pat_", "ghu_",      "ghr_",
    "gsk_",  "xai-",  "r8_",  "npm_", "pypi-Ag", "sk_live_",    "dckr_pat_", "wandb_v1_"};
constexpr size_t kShortestToken = 20;

bool is_letter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_token_character(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '-'; }

bool names_secret(std::string_view key) {
  std::string letters;
  size_t last_word = 0;
  char before = 0;
  for (char c : key.substr(key.size() - std::min<size_t>(key.size(), 32))) {
    if (is_letter(c)) {
      if (!is_letter(before) || (before >= 'a' && c <= 'Z')) last_word = letters.size();
      letters += char(c | 32);
    }
    before = c;
  }
  auto any = [](const auto& names, auto matches) {
    return std::any_of(std::begin(names), std::end(names), matches);
  };
  if (any(kSecretEndings, [&](auto ending) { return ends_with(letters, ending); })) return true;
  return (any(kSecretParts, [&](auto part) { return letters.find(part) != kNowhere; }) ||
          any(kSecretWords, [&](auto word) { return letters.substr(last_word) == word; })) &&
         key.find('/') == kNowhere;
}

// As in `--token VALUE`, `Bearer VALUE`, `"password": VALUE` and `key = VALUE`.
bool announces_secret(std::string_view word) {
  if (word.empty() || !names_secret(word)) return false;
  bool is_flag = word.front() == '-' && word.find('=') == kNowhere;
  return is_flag || word.back() == ':' || word.back() == '=' || ends_with(word, "earer");
}

// As in `curl -u NAME:PASSWORD` and `wandb login KEY`.
bool is_login(std::string_view previous, std::string_view word) {
  if (previous == "login") return !starts_with(word, "--");
  return (previous == "-u" || previous == "--user") && word.find(':') != kNowhere;
}

bool starts_with_token(std::string_view text) {
  if (std::none_of(std::begin(kTokenPrefixes), std::end(kTokenPrefixes),
                   [&](std::string_view prefix) { return starts_with(text, prefix); })) {
    return false;
  }
  auto end = std::find_if_not(text.begin(), text.end(), is_token_character);
  return size_t(end - text.begin()) >= kShortestToken && std::any_of(text.begin(), end, [](char c) {
           return is_digit(c) || (c >= 'A' && c <= 'Z');
         });
}

// Where the secret part of a word starts.
size_t find_secret(std::string_view word) {
  for (size_t i = 0; i < word.size(); ++i) {
    bool assigns = (word[i] == '=' || word[i] == ':') && i + 1 < word.size();
    if (assigns && names_secret(word.substr(0, i))) return i + 1;
    if ((i == 0 || !is_token_character(word[i - 1])) && starts_with_token(word.substr(i))) return i;
  }
  return kNowhere;
}

// The length of a word, or of a quoted value that starts at `value`.
size_t value_end(std::string_view text, size_t value) {
  bool quoted = value < text.size() && (text[value] == '"' || text[value] == '\'');
  size_t closing = quoted ? text.find(text[value], value + 1) : kNowhere;
  return std::min(text.find_first_of(kSpace, closing == kNowhere ? value : closing), text.size());
}

// A stored line is masked again when it is read, and must not lose what follows a mask.
bool is_masked(std::string_view value) {
  return value.substr(0, value.find_last_not_of("\"'") + 1) == kMask;
}

// One argument can hold many words: a shell script, a header, JSON.
std::string masked_argument(std::string_view text) {
  std::string result;
  bool secret_follows = false;
  std::string_view previous;
  while (!text.empty()) {
    if (kSpace.find(text.front()) != kNowhere) {
      result += text.front();
      text.remove_prefix(1);
      continue;
    }
    std::string_view word = text.substr(0, text.find_first_of(kSpace));
    bool is_pending = secret_follows && word == "=";
    size_t secret =
        (secret_follows && !is_pending) || is_login(previous, word) ? 0 : find_secret(word);
    if (secret != kNowhere && is_masked(word.substr(secret))) secret = kNowhere;
    result += urls::masked(word.substr(0, secret));
    if (secret != kNowhere) result += kMask;
    // A header's value, as in `Authorization: Token VALUE`, runs on to a closing quote.
    bool is_header = secret == 0 && ends_with(previous, ":") && word[0] != '"' && word[0] != '\'';
    size_t end =
        is_header ? std::min(text.find_first_of("\"'\n"), text.size()) : value_end(text, secret);
    text.remove_prefix(secret == kNowhere ? word.size() : end);
    previous = word;
    secret_follows = is_pending || (secret == kNowhere && announces_secret(word)) ||
                     (starts_with(text, " = ") && names_secret(word));
  }
  return result;
}

}  // namespace

std::string masked_command(std::string_view arguments) {
  std::string command, previous;
  bool secret_follows = false;
  for (const std::string& argument : split(arguments, '\0')) {
    if (!command.empty()) command += ' ';
    size_t equals = argument.find('=');
    std::string_view key = std::string_view(argument).substr(0, equals);
    bool is_secret_key = key.find_first_of(kSpace) == kNowhere && names_secret(key);
    if (is_login(previous, argument) || (secret_follows && !starts_with(argument, "--"))) {
      command += kMask;
    } else if (is_secret_key && equals != kNowhere && key.find('/') == kNowhere) {
      command.append(key).append("=").append(kMask);
    } else {
      command += masked_argument(argument);
    }
    secret_follows = is_secret_key && announces_secret(argument);
    previous = argument;
  }
  return command;
}

}  // namespace wavetap
