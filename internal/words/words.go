// Package words has the few bits of English that messages all over Serin share.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count gives "1 pod" or "3 pods".
func Count[N int | int32 | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(int(n), noun, ""))
}

// List gives "a", "a and b" or "a, b and c".
func List(items []string) string { return english.WordSeries(items, "and") }

// Line makes text from a pod or a server safe to print: one line of at most
// limit characters, with nothing that a terminal would obey.
func Line(text string, limit int) string {
	printable := []rune(strings.TrimRight(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text), " "))
	if len(printable) > limit {
		return string(printable[:limit-1]) + "…"
	}
	return string(printable)
}

// Number gives "1,610".
func Number(n int64) string { return humanize.Comma(n) }

// Percent gives "4.8 %" for 0.048, and never rounds a small share to nothing.
func Percent(share float64) string {
	if share > 0 && share < 0.001 {
		rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.1g", 100*share), 64) // it was just printed
		return strconv.FormatFloat(rounded, 'f', -1, 64) + " %"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*share), ".0") + " %"
}
