package diff

import (
	"regexp"
	"strings"
)

var (
	namedFlag = regexp.MustCompile(`^(--[A-Za-z][\w.-]*|-[A-Za-z]|-D?[a-z][a-z._-]*)(=|$)`)
	shortFlag = regexp.MustCompile(`^-[A-Za-z]\S+$`)
	// joinedPassword is how MySQL's clients take one. It cannot be told from a long flag with one dash.
	joinedPassword = regexp.MustCompile(`^-p[^=]{6,}$`)
	program        = regexp.MustCompile(`^[\w./-]+$`)
)

// SplitArgument splits a word of a command line into a flag, with its "=", and a value. Either may be empty.
func SplitArgument(word string) (flag, value string) {
	switch named := namedFlag.FindString(word); {
	case word == "-", word == "--":
		flag = word
	case named != "" && !joinedPassword.MatchString(word):
		flag = named
	case shortFlag.MatchString(word):
		flag = word[:len("-p")]
	}
	return flag, word[len(flag):]
}

// IsProgram reports whether the first word of a command is only a name, and no whole command line.
func IsProgram(word string) bool { return program.MatchString(word) && !strings.HasPrefix(word, "-") }

func isCommandLine(key string) bool { return key == "args" || key == "command" }

// hideArguments keeps the program and the flags' names, which say what has changed.
func hideArguments(key string, line any) any {
	words, isList := line.([]any)
	if !isList {
		return Hidden
	}
	shown := make([]string, len(words))
	for i, item := range words {
		word, isText := item.(string)
		flag, value := SplitArgument(word)
		shown[i] = flag + Hidden
		if isText && value == "" || i == 0 && key == "command" && IsProgram(word) {
			shown[i] = word
		}
	}
	return shown
}
