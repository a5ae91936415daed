package argo

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// limits is the range in which every series of a query must be.
type limits struct {
	min, max *float64
	// strict is set if a bound is the number next to the one that was written, since Serin's bounds belong to the range.
	strict bool
	// passesEmpty is set if Argo passes a result that has no number.
	passesEmpty bool
}

const (
	numberPattern   = `([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)`
	operatorPattern = `(<=|>=|==|!=|<|>)`
	subjectPattern  = `(?:result|result\[0]|asFloat\(result(?:\[0])?\)|max\(result\)|min\(result\))`
)

// The patterns are for a clause that has no spaces.
var (
	comparison = regexp.MustCompile(`^` + subjectPattern + operatorPattern + numberPattern + `$`)
	reversed   = regexp.MustCompile(`^` + numberPattern + operatorPattern + subjectPattern + `$`)
	quantified = regexp.MustCompile(`^(?:all|any)\(result,\{?#` + operatorPattern + numberPattern + `}?\)$`)
	noNumber   = regexp.MustCompile(`^(len\(result\)==0|isNaN\(result(\[0])?\))$`)
	hasNumber  = regexp.MustCompile(`^(len\(result\)(>0|!=0|>=1)|!isNaN\(result(\[0])?\))$`)

	or  = regexp.MustCompile(`\|\||\bor\b`)
	and = regexp.MustCompile(`&&|\band\b`)

	opposite = map[string]string{"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
	mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
)

// clauses splits a condition into its alternatives, and each of those into what must hold together.
func clauses(condition string) (alternatives [][]string) {
	for _, alternative := range or.Split(condition, -1) {
		var all []string
		for _, clause := range and.Split(alternative, -1) {
			clause = strings.Join(strings.Fields(clause), "")
			if strings.HasPrefix(clause, "(") && strings.HasSuffix(clause, ")") {
				clause = clause[1 : len(clause)-1]
			}
			all = append(all, clause)
		}
		alternatives = append(alternatives, all)
	}
	return alternatives
}

func isOnlyAboutNoNumber(all []string) bool { return len(all) == 1 && noNumber.MatchString(all[0]) }

// require narrows the range to where a successCondition holds. It reports false if that is not one range.
func (l *limits) require(condition string) bool {
	alternatives := clauses(condition)
	l.passesEmpty = l.passesEmpty || slices.ContainsFunc(alternatives, isOnlyAboutNoNumber)
	alternatives = slices.DeleteFunc(alternatives, isOnlyAboutNoNumber)
	if len(alternatives) != 1 {
		return false
	}
	for _, clause := range slices.DeleteFunc(alternatives[0], hasNumber.MatchString) {
		if !l.narrow(clause, false) {
			return false
		}
	}
	return true
}

// forbid narrows the range to where a failureCondition does not hold. It reports false if that is not one range.
func (l *limits) forbid(condition string) bool {
	for _, all := range slices.DeleteFunc(clauses(condition), isOnlyAboutNoNumber) {
		l.passesEmpty = l.passesEmpty || slices.ContainsFunc(all, hasNumber.MatchString)
		all = slices.DeleteFunc(all, hasNumber.MatchString)
		if len(all) != 1 || !l.narrow(all[0], true) {
			return false
		}
	}
	return true
}

func parseComparison(clause string) (operator, number string) {
	if parts := comparison.FindStringSubmatch(clause); parts != nil {
		return parts[1], parts[2]
	}
	if parts := reversed.FindStringSubmatch(clause); parts != nil {
		return mirrored[parts[2]], parts[1]
	}
	if parts := quantified.FindStringSubmatch(clause); parts != nil {
		return parts[1], parts[2]
	}
	return "", ""
}

// narrow applies a comparison to every series. That is never more lenient than applying it to the first, to any, or to an extreme.
func (l *limits) narrow(clause string, negated bool) bool {
	operator, text := parseComparison(clause)
	bound, err := strconv.ParseFloat(text, 64)
	if negated {
		operator = opposite[operator]
	}
	if err != nil || operator == "!=" {
		return false
	}
	switch operator {
	case "<":
		bound, l.strict = math.Nextafter(bound, math.Inf(-1)), true
	case ">":
		bound, l.strict = math.Nextafter(bound, math.Inf(1)), true
	}
	if !strings.HasPrefix(operator, "<") && (l.min == nil || bound > *l.min) {
		l.min = &bound
	}
	if !strings.HasPrefix(operator, ">") && (l.max == nil || bound < *l.max) {
		l.max = &bound
	}
	return true
}
