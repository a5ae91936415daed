// Package mask hides what may be personal or secret in the text of a pod: its log lines, and the paths in its metrics.
package mask

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Hidden stands for what was taken out.
const Hidden = "<*>"

const digits = "0123456789"

// A rule hides what its pattern matches, except the first group. Patterns are slow, so one is tried only on a line with one of its hints.
type rule struct {
	pattern *regexp.Regexp
	hints   []string
}

func newRule(pattern, hints string) rule {
	return rule{regexp.MustCompile(pattern), strings.Split(hints, "|")}
}

const (
	secretNames = `token|secret|password|passwd|passphrase|pwd|key|credential|auth|cookie|session|signature`
	prefixes    = `sk_|sk-|pk_|rk_|tok_|ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|glpat-|xoxb-|xoxp-|npm_|hf_|whsec_|AKIA|ASIA|AIza|eyJ`
)

var rules = []rule{
	newRule(`(://)[^/\s]*@`, "://"),
	newRule(`()[^\s"'<>()\[\]{},;:/=]+(?:@|%40|%2540|\\u0040)[\pL\d-]+(?:\.[\pL\d-]+)*`, `@|%40|%2540|\u0040`),
	newRule(`()\b(?:`+prefixes+`)[\w.+/=-]{6,}`, strings.ToLower(prefixes)),
	newRule(`(\?)[\w%\[][^\s"']*`, "?"),
	newRule(`(?i)(\b(?:bearer|basic)\s+)\S+`, "bearer|basic"),
	newRule(`(?i)(\b(?:token|secret|password|api[-_ ]?key)\s+)[^\s=:]{6,}`, "token |secret |password |key "),
	newRule(`((?:mysql|mariadb)\w*\s.*?\s?-p)\S+`, "mysql|mariadb"),
	// A word that names a secret is followed by it, in whatever syntax.
	newRule(`(?i)((?:`+secretNames+`)(?:s|orization|_?id)?\\?["']?\s*(?:=>|[=:]|\bis\b)\s*)(?:\\?"[^"]*"?|'[^']*'?|\S+)`, secretNames),
}

// prose has words that often follow "token" or "password" in a sentence, and are no secret.
var prose = strings.Fields("authentication auth expired invalid missing required failed refresh not empty validation")

func (r rule) apply(line, lower string) string {
	if !slices.ContainsFunc(r.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
		return line
	}
	hides := func(kept, rest string) bool { return kept == "" || !slices.Contains(prose, strings.Trim(rest, ".,;")) }
	return replace(r.pattern, line, hides)
}

// replace keeps the first group of each match, and hides the rest of it if it should.
func replace(pattern *regexp.Regexp, line string, hides func(kept, rest string) bool) string {
	var masked strings.Builder
	done := 0
	for _, at := range pattern.FindAllStringSubmatchIndex(line, -1) {
		if hides(line[at[2]:at[3]], line[at[3]:at[1]]) {
			masked.WriteString(line[done:at[3]] + Hidden)
			done = at[1]
		}
	}
	return masked.String() + line[done:]
}

var (
	// Ruby closes a backtick with an apostrophe. The group has the words after which a quoted part is a name in the program.
	quoted = regexp.MustCompile(`((?:module |named |attribute |reading |method |:in )?)` +
		`("(?:[^"\\]|\\.)*"?|` + "`[^`']*[`']" + `|\B'(?:[^'\\]|\\.)*'?)`)
	ipv4      = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b`)
	value     = regexp.MustCompile(`(=)[^\s,;)]+`)
	hiddenRun = regexp.MustCompile(`<\*>(?:[\s.:,/_-]*<\*>)+`)

	// These match text that is kept: an engineer needs it to understand a crash, and no secret looks like it.
	sourceFile = regexp.MustCompile(`^.[\w./<>*-]*\.(py|rb|[cm]?js|ts|go|java|php|cs|rs|ya?ml|json|toml|conf).$|^.[A-Z]+(_[A-Z]+)+.$`)
	plainName  = regexp.MustCompile(`^(?:[_-]*(?:[A-Z]{0,5}[a-z]{2,20}|` +
		`Of|To|In|Is|By|Id|On|At|As|Or|No|Be|Up|Do|Db|[A-Z]{2,20}(?:[_-]|$)))+_*$`)
	unpronounceable   = regexp.MustCompile(`[b-df-hj-np-tv-xz]{6}|[B-DF-HJ-NP-TV-XZ]{6}|[a-z]{21}|[A-Z]{21}`)
	dateOrShortNumber = regexp.MustCompile(`^\d{4}-\d\d-\d\d(T\d\d)?$|^\d{1,5}[a-zA-Z]{0,2}$`)
	version           = regexp.MustCompile(`^([a-z]+\.)*[a-z]+\d{1,2}((alpha|beta)\d)?(\.[A-Za-z]+)*$`)
	calendar          = strings.Fields("Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM")
)

// Secrets keeps a line readable, with its short numbers and file names, and hides tokens, addresses and other quoted parts.
func Secrets(line string) string {
	lower := strings.ToLower(line)
	for _, r := range rules {
		line = r.apply(line, lower)
	}
	line = digitGroups.ReplaceAllStringFunc(line, hideLongNumber)
	line = mapRuns(line, func(r rune) bool { return r == '.' || r == ':' || unicode.IsLetter(r) || unicode.IsDigit(r) }, hideAddress)
	line = hideQuoted(line, func(kept, text string) bool { return kept == "" && text[0] != '`' && !sourceFile.MatchString(text) })
	return mapRuns(line, func(r rune) bool { return r == '/' || isInWord(r) }, hideRandom)
}

// digitGroups finds a card's or a telephone's number as people write it, and a date, so that its hour is not taken for part of one.
var digitGroups = regexp.MustCompile(`\b\d{4}[-/]\d\d[-/]\d\d\b|\(?\b\d{2,6}\)?(?:[ -]\d{2,7}\b){2,}`)

func hideLongNumber(groups string) string {
	const minDigits = 9
	return hideIf(len(strings.Join(strings.FieldsFunc(groups, func(r rune) bool { return !unicode.IsDigit(r) }), "")) >= minDigits, groups)
}

// hideAddress hides an IP address in a run of letters, digits, dots and colons.
func hideAddress(run string) string {
	if strings.Count(run, ".") >= 3 {
		run = ipv4.ReplaceAllLiteralString(run, Hidden)
	}
	if text := strings.TrimRight(run, ".:"); strings.Count(text, ":") >= 2 && strings.ContainsAny(text, digits) {
		if _, err := netip.ParseAddr(text); err == nil {
			return Hidden + run[len(text):]
		}
	}
	return run
}

func hideQuoted(line string, hides func(kept, text string) bool) string {
	if !strings.ContainsAny(line, "\"'`") {
		return line
	}
	return replace(quoted, line, hides)
}

// hideRandom hides what looks random in words with slashes between them: a path, or one token in base64.
func hideRandom(run string) string {
	parts := strings.Split(run, "/")
	isBase64 := slices.ContainsFunc(parts, func(part string) bool { return hasUpper(part) && looksRandom(part) })
	for i, part := range parts {
		parts[i] = hideIf(looksRandom(part) || isBase64 && (hasUpper(part) || strings.ContainsAny(part, digits+"+")), part)
	}
	return strings.Join(parts, "/")
}

func hasUpper(text string) bool { return strings.ContainsFunc(text, unicode.IsUpper) }

func looksRandom(word string) bool {
	const maxWithDigits, maxOfLetters = 7, 15
	switch {
	case strings.ContainsAny(word, digits):
		return (len(word) > maxWithDigits || strings.Trim(word, digits+"+-") == "") && !dateOrShortNumber.MatchString(word)
	case len(word) > maxWithDigits && strings.Trim(word, "abcdef") == "":
		return true
	case strings.Trim(word, "+-_") == "", strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII }):
		return false
	default:
		return len(word) > maxOfLetters && (!plainName.MatchString(word) || unpronounceable.MatchString(word) || hasFewVowels(word))
	}
}

func hasFewVowels(word string) bool {
	vowels := 0
	for _, r := range word {
		if strings.ContainsRune("aeiouyAEIOUY_-", r) {
			vowels++
		}
	}
	return 4*vowels < len(word)
}

func isInWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '+' || r == '-'
}

// mapRuns replaces each longest run of the runes that belong.
func mapRuns(line string, belongs func(rune) bool, change func(string) string) string {
	var changed strings.Builder
	for {
		start := strings.IndexFunc(line, belongs)
		if start < 0 {
			return changed.String() + line
		}
		rest := strings.TrimLeftFunc(line[start:], belongs)
		changed.WriteString(line[:start])
		changed.WriteString(change(line[start : len(line)-len(rest)]))
		line = rest
	}
}

// Numbers hides the words that have a digit or an @, and those of a date. It is quick, but does not hide all secrets.
func Numbers(line string) string {
	if strings.Contains(line, "@") {
		inAddress := func(r rune) bool { return r == '@' || r == '.' || isInWord(r) }
		line = mapRuns(line, inAddress, func(run string) string { return hideIf(strings.Contains(run, "@"), run) })
	}
	return mapRuns(line, isInWord, func(word string) string {
		return hideIf(strings.ContainsAny(word, digits) || len(word) <= 3 && slices.Contains(calendar, word), word)
	})
}

func hideIf(hide bool, text string) string {
	if hide {
		return Hidden
	}
	return text
}

// Kind also hides all numbers, quoted parts and values, so that the lines of one statement in a program read the same.
func Kind(line string) string {
	line = hideQuoted(Secrets(line), func(kept, _ string) bool { return kept == "" })
	line = Numbers(value.ReplaceAllString(line, "${1}"+Hidden))
	return strings.Join(strings.Fields(hiddenRun.ReplaceAllLiteralString(line, Hidden)), " ")
}

// Path drops a request's query, and hides the parts of its path that are ids.
func Path(path string) string {
	path, _, _ = strings.Cut(path, "?")
	parts := strings.Split(Secrets(path), "/")
	for i, part := range parts {
		parts[i] = hideIf(strings.Contains(part, Hidden) || strings.ContainsAny(part, digits) && !version.MatchString(part), part)
	}
	return strings.Join(parts, "/")
}
