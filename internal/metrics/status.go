package metrics

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/mask"
	"github.com/serin-rollouts/serin/internal/words"
)

// A vocabulary has the patterns that classify the values of a status label. Errors are tried first.
type vocabulary struct{ errors, clientErrors, successes, meaning string }

const (
	// gRPC's codes, by name and by number. The errors are those that OpenTelemetry's conventions blame on the server.
	grpcErrorNames  = `unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss`
	grpcClientNames = `cancell?ed|invalid_?argument|not_?found|already_?exists|permission_?denied|resource_?exhausted|` +
		`failed_?precondition|aborted|out_?of_?range|unauthenticated`
	grpcErrorNumbers  = `2|4|12|13|14|15`
	grpcClientNumbers = `1|3|5|6|7|8|9|10|11|16`

	errorWords = `err(or|ors|ored)?|fail(ed|ure|ures)?|fault|exception|panic|time(d_?)?out|ko|nok|` +
		`(server|internal|internal_server|status_code)_?error`
	clientWords  = `(client|user|validation)_?error|invalid|bad_?request|unauthori[sz]ed|forbidden|denied|rejected|(rate_?)?limited|throttled`
	successWords = `ok(ay)?|success(ful|es)?|succeeded|good|done|completed?|passed|served|redirection|informational|status_code_(ok|unset)`

	// A caller that gave up is 499 to Traefik and starlette_exporter, and 0 to Istio.
	httpErrors = `5(\d\d|xx|XX)( .*)?|499|0`
)

var (
	httpStatuses = vocabulary{
		httpErrors + `|(?i:` + errorWords + `|` + grpcErrorNames + `)`,
		`4(\d\d|xx|XX)( .*)?|(?i:` + clientWords + `|` + grpcClientNames + `)`,
		`[123](\d\d|xx|XX)( .*)?|(?i:` + successWords + `)`,
		"5xx, 499 or 0",
	}
	grpcStatuses = vocabulary{
		grpcErrorNumbers + `|(?i:` + grpcErrorNames + `)`, grpcClientNumbers + `|(?i:` + grpcClientNames + `)`, `0|(?i:ok)`,
		"Unknown, DeadlineExceeded, Unimplemented, Internal, Unavailable or DataLoss",
	}
	wordedStatuses = vocabulary{httpStatuses.errors, httpStatuses.clientErrors, httpStatuses.successes, "a word such as error or failure"}
	statusClasses  = vocabulary{`5`, `4`, `[123]`, "class 5"}
	trueIsSuccess  = vocabulary{`(?i:false|no|0)`, ``, `(?i:true|yes|1)`, "false"}
	trueIsError    = vocabulary{`(?i:true|yes|1)`, ``, `(?i:false|no|0)`, "true"}

	httpStatus  = fullMatch(`[1-5](\d\d|xx|XX)( .*)?`)
	grpcStatus  = fullMatch(grpcStatuses.errors + `|` + grpcStatuses.clientErrors + `|` + grpcStatuses.successes)
	statusClass = fullMatch(`[1-5]`)
	boolean     = fullMatch(`(?i:true|false|yes|no|0|1)`)
	successWord = fullMatch(`(?i:` + successWords + `)`)
	errorWord   = fullMatch(`(?i:` + errorWords + `)`)

	statusLabel    = regexp.MustCompile(`(?i)status|code|outcome|result|classification|^state$|^response$`)
	successLabel   = fullMatch(`(?i:(is_)?(success(ful)?|ok|succeeded))`)
	errorLabel     = fullMatch(`(?i:(is_|has_)?(err(or)?|fail(ed|ure)))`)
	notStatusLabel = regexp.MustCompile(`^(__|le$|quantile$)|` +
		`(?i:port|size|level|severity|version|shard|partition|(^|_)id$|exit|country|zip|hash)`)
	grpcName = regexp.MustCompile(`(^|_)g?rpc(_|$)`)
)

// A status is the label of a metric that says how its requests ended.
type status struct {
	label model.LabelName
	vocabulary
	// isCode is set for HTTP's and gRPC's statuses, which only a request can have.
	isCode bool
	values []string
}

func labelValues(series model.Vector) map[model.LabelName][]string {
	values := map[model.LabelName][]string{}
	for _, s := range series {
		for label, value := range s.Metric {
			if value != "" && !slices.Contains(values[label], string(value)) {
				values[label] = append(values[label], string(value))
			}
		}
	}
	return values
}

// statusOf picks the label by the shape of its values. If wanted is set, only that one is looked at.
func statusOf(metric string, series model.Vector, wanted model.LabelName) (best *status) {
	rank := func(s *status) int {
		// An HTTP status comes before gRPC's beside it, since a proxy counts both kinds of request in one metric.
		return scoreOf(s.isCode, s.vocabulary == httpStatuses, statusLabel.MatchString(string(s.label)))
	}
	all := labelValues(series)
	for _, label := range slices.Sorted(maps.Keys(all)) {
		if wanted != "" && label != wanted || wanted == "" && notStatusLabel.MatchString(string(label)) {
			continue
		}
		found := readStatus(metric, label, all[label], wanted != "" || statusLabel.MatchString(string(label)))
		if found != nil && (best == nil || rank(found) > rank(best)) {
			best = found
		}
	}
	return best
}

// scoreOf makes a score in which each merit outweighs all that follow it.
func scoreOf(merits ...bool) (sum int) {
	for _, has := range merits {
		sum *= 2
		if has {
			sum++
		}
	}
	return sum
}

// readStatus is stricter about the values if the label's name does not say that it is a status.
func readStatus(metric string, label model.LabelName, values []string, named bool) *status {
	every := func(holds func(string) bool) bool {
		return !slices.ContainsFunc(values, func(value string) bool { return !holds(value) })
	}
	some := func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(values, pattern.MatchString) }
	found := &status{label: label, values: values, isCode: true}
	switch name := string(label); {
	case named && some(httpStatus), every(isKnownHTTPStatus) && (slices.Contains(values, "200") || slices.Contains(values, "2xx")):
		found.vocabulary = httpStatuses
	case named && strings.Contains(name, "class") && every(statusClass.MatchString):
		found.vocabulary = statusClasses
	case named && grpcName.MatchString(metric+"_"+name) && some(grpcStatus):
		found.vocabulary = grpcStatuses
	case successLabel.MatchString(name) && every(boolean.MatchString):
		found.vocabulary, found.isCode = trueIsSuccess, false
	case errorLabel.MatchString(name) && every(boolean.MatchString):
		found.vocabulary, found.isCode = trueIsError, false
	case some(successWord), named && some(errorWord):
		found.vocabulary, found.isCode = wordedStatuses, false
	default:
		return nil
	}
	return found
}

func isKnownHTTPStatus(value string) bool {
	code, err := strconv.Atoi(strings.Replace(value, "xx", "00", 1))
	return err == nil && http.StatusText(code) != ""
}

// applyTo tells the family which values are errors. An unknown status that stable gives too is compared like a client error.
func (s status) applyTo(family *Family, labels map[model.LabelName][]string) {
	const maxUnknown, maxValue = 10, 40
	family.Errors, family.Successes = []Match{{s.label, s.errors}}, []Match{{s.label, s.successes}}
	family.Meaning = s.meaning + " in " + string(s.label) + ", or a new status that Serin does not know"
	if s.clientErrors != "" {
		family.ClientErrors = []Match{{s.label, s.clientErrors}}
	}
	known := fullMatch(s.errors + "|" + s.clientErrors + "|" + s.successes)
	var unknown []string
	for _, value := range slices.Sorted(slices.Values(s.values)) {
		// A value that may hold a secret must not enter the plan, and so stays an error.
		if !known.MatchString(value) && len(unknown) < maxUnknown && len(value) <= maxValue && mask.Secrets(value) == value {
			unknown = append(unknown, words.Line(value, maxValue))
			family.ClientErrors = append(family.ClientErrors, Match{s.label, regexp.QuoteMeta(value)})
		}
	}
	if len(unknown) > 0 {
		family.Meaning += "; " + words.List(unknown) + " cannot be sorted, and counts as a client error"
	}
	s.addOtherErrorLabels(family, labels)
}

// addOtherErrorLabels adds the labels that can mark as failed a request whose HTTP status is 200.
func (s status) addOtherErrorLabels(family *Family, labels map[model.LabelName][]string) {
	if s.vocabulary != httpStatuses {
		return
	}
	// OpenTelemetry adds error_type only to a series that failed, so stable may have none.
	family.Errors = append(family.Errors, Match{"error_type", `[^4].*`})
	for _, label := range []model.LabelName{"grpc_response_status", "grpc_status"} {
		if len(labels[label]) > 0 || isOfMesh(family.Requests) {
			family.Errors = append(family.Errors, Match{label, grpcStatuses.errors})
			family.ClientErrors = append(family.ClientErrors, Match{label, grpcStatuses.clientErrors})
		}
	}
	family.Errors = append(family.Errors, libraryOf(family.Requests).errors...)
	if len(labels["classification"]) > 0 && len(labels["grpc_status"]) == 0 {
		family.Errors = append(family.Errors, Match{"classification", "failure"})
	}
}

// applyErrorValues uses the user's metrics.errorValues. No other value is an error then.
func applyErrorValues(family *Family, label model.LabelName, errorValues string, values []string) error {
	pattern := statusWithX.ReplaceAllStringFunc(errorValues, strings.NewReplacer("x", `[\dxX]`, "X", `[\dxX]`).Replace)
	isNumber := fullMatch(`[1-5]\d\d`).MatchString
	if !slices.ContainsFunc(values, func(value string) bool { return !isNumber(value) }) && !matchesAFailure(pattern) {
		return &MisnamedError{fmt.Sprintf("%s holds HTTP statuses, and metrics.errorValues matches none from 400 to 599, as 5xx would", label)}
	}
	family.Errors = []Match{{label, pattern}}
	family.ClientErrors = []Match{{label, `4(\d\d|xx|XX)`}}
	family.Meaning = errorValues + " in " + string(label)
	return nil
}

// statusWithX matches "5xx", which people write although the field is a regular expression.
var statusWithX = regexp.MustCompile(`\b[1-5][\dxX][xX]\b`)

func matchesAFailure(pattern string) bool {
	isError := fullMatch(pattern)
	for code := http.StatusBadRequest; code < 600; code++ {
		if isError.MatchString(strconv.Itoa(code)) {
			return true
		}
	}
	return false
}
