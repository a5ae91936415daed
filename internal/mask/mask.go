// Package mask hides what may be personal or secret in the text of a pod: its log lines, and the paths in its metrics.
package mask

import (
	"regexp"
	"strings"
)

// Hidden stands for what was taken out.
const Hidden = "<*>"

var (
	email       = regexp.MustCompile(`[^\s"'<>()\[\]{},;:/=]+(@|%40)[\pL\d-]+(\.[\pL\d-]+)*`)
	credentials = regexp.MustCompile(`(://)[^/\s@]*@`)
	query       = regexp.MustCompile(`\?[^\s"']+`)
	scheme      = regexp.MustCompile(`(?i)\b(bearer|basic)\s+\S+`)
	// A word that names a secret is followed by it, in whatever syntax.
	assigned = regexp.MustCompile(`(?i)((?:token|secret|passw(?:or)?d|passphrase|pwd|key|credentials?|authorization|cookie|session(?:_?id)?|signature)` +
		`\\?["']?\s*(?:[=:]|=>|\bis\b)\s*)(?:"[^"]*"?|'[^']*'?|\S+)`)
	announced = regexp.MustCompile(`(?i)\b(token|secret|password|api[-_ ]?key)(\s+)[^\s=:]{6,}`)
	prefixed  = regexp.MustCompile(`\b(?:(?:[spr]k|tok|gh[pousr]|github_pat|glpat|xox[a-z]|npm|hf|whsec)[-_]|AKIA|ASIA|AIza|eyJ)[\w.+/=-]{6,}`)
	quoted    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|` + "`[^`]*`?" + `|(?:^|\B)'(?:[^'\\]|\\.)*'?`)
	word      = regexp.MustCompile(`[\pL\d_+-]+=*`)
	address   = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b|\b[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{0,4}){3,7}`)
	value     = regexp.MustCompile(`(\w=)[^\s,;)]+`)
	hiddenRun = regexp.MustCompile(`<\*>(?:[\s.:,/_-]*<\*>)+`)

	// These are what an engineer needs of a crash, and no secret looks like them.
	sourceFile = regexp.MustCompile(`^.[\w./<>-]*\.(py|rb|[cm]?js|ts|go|java|php|cs|rs|ya?ml|json|toml|conf).$|^.[A-Z]+(_[A-Z]+)+.$`)
	plainName  = regexp.MustCompile(`^(?:[_-]*(?:[A-Z]{0,5}[a-z]{2,15}|[A-Z]{2,15}(?:[_-]|$)))+$`)
	moment     = regexp.MustCompile(`^\d{4}-\d\d-\d\d(T\d\d)?$|^\d{1,5}[a-zA-Z]{0,2}$`)
)

// Secrets keeps a line readable, with its short numbers and file names, and hides tokens, addresses and other quoted parts.
func Secrets(line string) string {
	line = credentials.ReplaceAllString(line, "$1"+Hidden+"@")
	for _, pattern := range []*regexp.Regexp{email, prefixed, address} {
		line = pattern.ReplaceAllLiteralString(line, Hidden)
	}
	line = query.ReplaceAllLiteralString(line, "?"+Hidden)
	line = scheme.ReplaceAllString(line, "$1 "+Hidden)
	line = assigned.ReplaceAllString(line, "${1}"+Hidden)
	line = announced.ReplaceAllStringFunc(line, func(text string) string {
		parts := announced.FindStringSubmatch(text)
		if commonAfterSecret[strings.ToLower(strings.Trim(text[len(parts[1]+parts[2]):], ".,;"))] {
			return text
		}
		return parts[1] + parts[2] + Hidden
	})
	line = quoted.ReplaceAllStringFunc(line, func(text string) string {
		if sourceFile.MatchString(text) {
			return text
		}
		return Hidden
	})
	return word.ReplaceAllStringFunc(line, func(text string) string {
		if looksRandom(text) {
			return Hidden
		}
		return text
	})
}

// commonAfterSecret has the words that follow "token" or "password" in a sentence, and are not one.
var commonAfterSecret = map[string]bool{
	"authentication": true, "expired": true, "invalid": true, "missing": true, "required": true, "failed": true, "refresh": true,
}

func looksRandom(text string) bool {
	const longestWithDigits, longestOfLetters = 7, 15
	switch {
	case moment.MatchString(text):
		return false
	case strings.ContainsAny(text, "0123456789"):
		return len(text) > longestWithDigits || strings.Trim(text, "0123456789+-") == ""
	default:
		return len(text) > longestOfLetters && (!plainName.MatchString(text) || longestRun(text) > longestOfLetters+5)
	}
}

// longestRun is the most letters of one case in a row.
func longestRun(text string) (longest int) {
	for _, run := range caseRun.FindAllString(text, -1) {
		longest = max(longest, len(run))
	}
	return longest
}

var caseRun = regexp.MustCompile(`[a-z]+|[A-Z]+`)

// Kind also hides all numbers, quoted parts and values, so that the lines of one statement in a program read the same.
func Kind(line string) string {
	line = quoted.ReplaceAllLiteralString(Secrets(line), Hidden)
	line = value.ReplaceAllString(line, "${1}"+Hidden)
	line = word.ReplaceAllStringFunc(line, func(text string) string {
		if strings.ContainsAny(text, "0123456789") {
			return Hidden
		}
		return text
	})
	return strings.Join(strings.Fields(hiddenRun.ReplaceAllLiteralString(line, Hidden)), " ")
}

// Path drops a request's query, and hides the parts of its path that are ids.
func Path(path string) string {
	path, _, _ = strings.Cut(path, "?")
	parts := strings.Split(path, "/")
	for i, part := range parts {
		isNumber := part != "" && strings.Trim(part, "0123456789") == ""
		if isNumber || Secrets(part) != part {
			parts[i] = Hidden
		}
	}
	return strings.Join(parts, "/")
}
