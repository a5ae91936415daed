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

// A vocabulary sorts the values of a status label. Errors are tried first.
type vocabulary struct{ errors, clientErrors, successes, meaning string }

const (
	// The gRPC codes that OpenTelemetry's conventions lay at the server's door, and the other failures, by name and by number.
	grpcErrorNames    = `unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss`
	grpcClientNames   = `cancell?ed|invalid_?argument|not_?found|already_?exists|permission_?denied|resource_?exhausted|failed_?precondition|aborted|out_?of_?range|unauthenticated`
	grpcErrorNumbers  = `2|4|12|13|14|15`
	grpcClientNumbers = `1|3|5|6|7|8|9|10|11|16`

	errorWords   = `err(or|ors|ored)?|fail(ed|ure|ures)?|fault|exception|panic|time(d_?)?out|ko|nok|(server|internal|internal_server|status_code)_?error`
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

	httpStatus  = whole(`[1-5](\d\d|xx|XX)( .*)?`)
	grpcStatus  = whole(grpcStatuses.errors + `|` + grpcStatuses.clientErrors + `|` + grpcStatuses.successes)
	statusClass = whole(`[1-5]`)
	boolean     = whole(`(?i:true|false|yes|no|0|1)`)
	successWord = whole(`(?i:` + successWords + `)`)
	errorWord   = whole(`(?i:` + errorWords + `)`)

	statusLabel    = regexp.MustCompile(`(?i)status|code|outcome|result|classification|^state$|^response$`)
	successLabel   = whole(`(?i:(is_)?(success(ful)?|ok|succeeded))`)
	errorLabel     = whole(`(?i:(is_|has_)?(err(or)?|fail(ed|ure)))`)
	notStatusLabel = regexp.MustCompile(
		`^(__|le$|quantile$)|(?i:port|size|level|severity|version|shard|partition|(^|_)id$|exit|country|zip|hash)`,
	)
	grpcName = regexp.MustCompile(`(^|_)g?rpc(_|$)`)
)

// A status is the label of a metric that says how its requests ended.
type status struct {
	label model.LabelName
	vocabulary
	// coded is set for HTTP's and gRPC's statuses, which only a request can have.
	coded  bool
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
		return points(s.coded, s.vocabulary == httpStatuses, statusLabel.MatchString(string(s.label)))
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

// points ranks by the first merit, and settles ties by the next.
func points(merits ...bool) (sum int) {
	for _, has := range merits {
		if sum *= 2; has {
			sum++
		}
	}
	return sum
}

// readStatus asks more of the values where the label's name does not say that it is a status.
func readStatus(metric string, label model.LabelName, values []string, named bool) *status {
	every := func(holds func(string) bool) bool {
		return !slices.ContainsFunc(values, func(value string) bool { return !holds(value) })
	}
	some := func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(values, pattern.MatchString) }
	found := &status{label: label, values: values, coded: true}
	switch name := string(label); {
	case named && some(httpStatus), every(isKnownHTTPStatus) && (slices.Contains(values, "200") || slices.Contains(values, "2xx")):
		found.vocabulary = httpStatuses
	case named && strings.Contains(name, "class") && every(statusClass.MatchString):
		found.vocabulary = statusClasses
	case named && grpcName.MatchString(metric+"_"+name) && some(grpcStatus):
		found.vocabulary = grpcStatuses
	case successLabel.MatchString(name) && every(boolean.MatchString):
		found.vocabulary, found.coded = trueIsSuccess, false
	case errorLabel.MatchString(name) && every(boolean.MatchString):
		found.vocabulary, found.coded = trueIsError, false
	case some(successWord), named && some(errorWord):
		found.vocabulary, found.coded = wordedStatuses, false
	default:
		return nil
	}
	return found
}

func isKnownHTTPStatus(value string) bool {
	code, err := strconv.Atoi(strings.Replace(value, "xx", "00", 1))
	return err == nil && http.StatusText(code) != ""
}

// applyTo says in the family how its series are sorted. An unknown status that stable gives too is no error,
// and no success either: it is compared as a client error is.
func (s status) applyTo(family *Family, labels map[model.LabelName][]string) {
	const mostUnknown, longestValue = 10, 40
	family.Errors, family.Successes = []Match{{s.label, s.errors}}, []Match{{s.label, s.successes}}
	family.Meaning = s.meaning + " in " + string(s.label) + ", or a new status that Serin does not know"
	if s.clientErrors != "" {
		family.ClientErrors = []Match{{s.label, s.clientErrors}}
	}
	known := whole(s.errors + "|" + s.clientErrors + "|" + s.successes)
	var unknown []string
	for _, value := range slices.Sorted(slices.Values(s.values)) {
		// A value that has something to hide must not enter the plan, and so stays an error.
		if !known.MatchString(value) && len(unknown) < mostUnknown && len(value) <= longestValue && mask.Secrets(value) == value {
			unknown = append(unknown, words.Line(value, longestValue))
			family.ClientErrors = append(family.ClientErrors, Match{s.label, regexp.QuoteMeta(value)})
		}
	}
	if len(unknown) > 0 {
		family.Meaning += "; " + words.List(unknown) + " cannot be sorted, and counts as a client error"
	}
	s.addSecondOpinions(family, labels)
}

// addSecondOpinions adds the labels that can mark as failed a request whose HTTP status is 200.
func (s status) addSecondOpinions(family *Family, labels map[model.LabelName][]string) {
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

// applyOwn is for a user who has said which values are errors. All others are then successes.
func applyOwn(family *Family, label model.LabelName, errorValues string, values []string) error {
	pattern := statusWithX.ReplaceAllStringFunc(errorValues, strings.NewReplacer("x", `[\dxX]`, "X", `[\dxX]`).Replace)
	isNumber := whole(`[1-5]\d\d`).MatchString
	if !slices.ContainsFunc(values, func(value string) bool { return !isNumber(value) }) && !matchesAFailure(pattern) {
		return &MisnamedError{fmt.Sprintf("%s holds HTTP statuses, and metrics.errorValues matches none from 400 to 599, as 5xx would", label)}
	}
	family.Errors = []Match{{label, pattern}}
	family.ClientErrors = []Match{{label, `4(\d\d|xx|XX)`}}
	family.Meaning = errorValues + " in " + string(label)
	return nil
}

// statusWithX is how people write a class of statuses, although the field is a regular expression.
var statusWithX = regexp.MustCompile(`\b[1-5][\dxX][xX]\b`)

func matchesAFailure(pattern string) bool {
	isError := whole(pattern)
	for code := http.StatusBadRequest; code < 600; code++ {
		if isError.MatchString(strconv.Itoa(code)) {
			return true
		}
	}
	return false
}
