package template

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/diff"
)

// Shorter values, such as "true" or "8080", are no secret, and hiding them would garble messages.
const minSecretLength = 6

var (
	plainWord = regexp.MustCompile(`^[a-z]+([_-][a-z]+)*$`)
	fileName  = regexp.MustCompile(`^(\.{0,2}/[a-z0-9_./-]+|[a-z_/-]+\.[a-z]{2,3})$`)
	// A shellWord ends at a space or an operator that is outside of quotes.
	shellWord   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s;&|])+`)
	urlPassword = regexp.MustCompile(`:([^:@/\s]+)@`)
	textWord    = regexp.MustCompile(`[\w-]+`)
)

// Redact hides the values of the templates' env, command lines and HTTP headers in text that is about to be shown.
func (p Pair) Redact(text string) string {
	found := literals{anywhere: map[string]string{}, words: map[string]bool{}}
	for _, container := range append(Containers(&p.Old.Spec), Containers(&p.New.Spec)...) {
		found.addContainer(container)
	}
	return found.hideIn(text)
}

// RedactValues hides values that come with no template, such as a ConfigMap's.
func RedactValues(text string, values []string) string {
	found := literals{anywhere: map[string]string{}, words: map[string]bool{}}
	for _, value := range values {
		found.addValue(value)
	}
	return found.hideIn(text)
}

// literals are the parts of a template that may be passwords.
type literals struct {
	// anywhere has what is shown in the place of each.
	anywhere map[string]string
	// words are hidden only where they stand alone, so that --mode=server leaves "observer" whole.
	words map[string]bool
}

func (l literals) hideIn(text string) string {
	longestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }
	values := slices.SortedFunc(maps.Keys(l.anywhere), longestFirst) //workflowcheck:ignore sorted
	for _, value := range values {
		text = strings.ReplaceAll(text, value, l.anywhere[value])
	}
	if len(l.words) == 0 {
		return text
	}
	return textWord.ReplaceAllStringFunc(text, func(word string) string {
		if l.words[word] {
			return diff.Hidden
		}
		return word
	})
}

func (l literals) addContainer(container *corev1.Container) {
	for _, variable := range container.Env {
		// Logs are read line by line, so a key that spans lines is hidden line by line.
		for line := range strings.SplitSeq(variable.Value, "\n") {
			l.add(line, diff.Hidden)
		}
	}
	l.addCommandLine(container.Command, container.Args)
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		if probe != nil {
			l.addHandler(probe.Exec, probe.HTTPGet)
		}
	}
	if container.Lifecycle == nil {
		return
	}
	for _, hook := range []*corev1.LifecycleHandler{container.Lifecycle.PostStart, container.Lifecycle.PreStop} {
		if hook != nil {
			l.addHandler(hook.Exec, hook.HTTPGet)
		}
	}
}

func (l literals) addHandler(exec *corev1.ExecAction, get *corev1.HTTPGetAction) {
	if exec != nil {
		l.addCommandLine(exec.Command, nil)
	}
	if get != nil {
		for _, header := range get.HTTPHeaders {
			l.addValue(header.Value)
		}
	}
}

func (l literals) addCommandLine(command, args []string) {
	if len(command) > 0 && diff.IsProgram(command[0]) {
		command = command[1:]
	}
	l.addArguments(slices.Concat(command, args), 1)
}

// addArguments skips the words that name what is run: file names, and plain words at the start. A word after a flag is never skipped.
func (l literals) addArguments(words []string, maxSubcommands int) {
	followsFlag := false
	for i, word := range words {
		flag, value := diff.SplitArgument(word)
		namesWhatRuns := flag == "" && !followsFlag && (fileName.MatchString(word) || i < maxSubcommands && plainWord.MatchString(word))
		followsFlag = value == "" && flag != "--"
		if value == "" || namesWhatRuns {
			continue
		}
		if flag != "" { // beside its flag, even a short value can be recognised
			l.add(word, flag+diff.Hidden)
		}
		l.addValue(value)
	}
}

// addValue adds a value's parts too, since a program that is given a script or a URL may print only the password in it.
func (l literals) addValue(value string) {
	for line := range strings.SplitSeq(value, "\n") {
		bare := unquoted(strings.TrimSpace(line))
		if plainWord.MatchString(bare) {
			//nolint:gocritic // the order is meant: a word within the marker "(hidden)" must not be hidden again
			l.words[bare] = len(bare) >= minSecretLength && !strings.Contains(diff.Hidden, bare)
			continue
		}
		l.add(bare, diff.Hidden)
		if words := shellWord.FindAllString(bare, -1); len(words) > 1 {
			l.addArguments(words, len(words))
			continue
		}
		if name := strings.LastIndex(strings.TrimRight(bare, "="), "="); name >= 0 { // base64 ends in "="
			l.add(unquoted(bare[strings.Index(bare, "=")+1:]), diff.Hidden)
			l.addValue(bare[name+1:])
		}
		if match := urlPassword.FindStringSubmatch(bare); match != nil {
			l.addValue(match[1])
		}
	}
}

func unquoted(word string) string {
	if last := len(word) - 1; last > 0 && word[0] == word[last] && (word[0] == '"' || word[0] == '\'') {
		return word[1:last]
	}
	return word
}

func (l literals) add(value, shown string) {
	if len(value) < minSecretLength {
		return
	}
	quoted := strconv.Quote(value) // as the API server and structured logs print it
	l.anywhere[value], l.anywhere[quoted[1:len(quoted)-1]] = shown, shown
}

// RedactSecrets hides the values of Secrets, as they are and in base64.
func RedactSecrets(text string, contents ...map[string][]byte) string {
	var values []string
	for _, content := range contents {
		for _, value := range content {
			values = append(values, string(value), base64.StdEncoding.EncodeToString(value))
		}
	}
	return RedactValues(text, values)
}
