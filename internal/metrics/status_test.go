package metrics

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

// Stable has only ever succeeded, so its page says nothing of how a failure will look.
func TestStatusesThatOnlyTheCanaryGivesAreSorted(t *testing.T) {
	for _, c := range []struct {
		metric, stable                  string
		successes, clientErrors, errors []string
	}{
		{"http_requests_total", `code="200"`,
			[]string{`code="101"`, `code="302"`}, []string{`code="401"`, `code="429"`},
			[]string{`code="503"`, `code="499"`, `code="0"`, `code="UNKNOWN"`, `code="999"`, `code=""`,
				`method="GET"`, `code="200",error_type="Abort"`}},
		{"http_requests_total", `status="200 OK"`, []string{`status="201 Created"`}, []string{`status="404 Not Found"`},
			[]string{`status="502 Bad Gateway"`}},
		{"http_requests_total", `status="2xx"`, []string{`status="3xx"`}, []string{`status="4xx"`}, []string{`status="5xx"`}},
		{"http_requests_total", `status="success"`,
			[]string{`status="OK"`}, []string{`status="client_error"`},
			[]string{`status="error"`, `status="FAILED"`, `status="timeout"`, `status="oops"`}},
		{"api_requests_total", `success="true"`, nil, nil, []string{`success="false"`, `success="maybe"`}},
		{"api_requests_total", `error="false"`, nil, nil, []string{`error="true"`}},
		{"grpc_server_handled_total", `grpc_code="OK"`,
			nil, []string{`grpc_code="Canceled"`, `grpc_code="NOT_FOUND"`}, []string{`grpc_code="Unavailable"`, `grpc_code="Code(42)"`}},
		{"rpc_server_duration_milliseconds_count", `rpc_grpc_status_code="0"`,
			nil, []string{`rpc_grpc_status_code="5"`}, []string{`rpc_grpc_status_code="14"`}},
		{"istio_requests_total", `response_code="200"`,
			[]string{`response_code="200",grpc_response_status="0"`}, []string{`response_code="200",grpc_response_status="5"`},
			[]string{`response_code="0",response_flags="DC"`, `response_code="200",grpc_response_status="13"`}},
		{"response_total", `status_code="200",classification="success"`, nil, nil, []string{`status_code="200",classification="failure"`}},
		{"response_total", `status_code="200",classification="success",grpc_status="0"`,
			nil, []string{`status_code="200",classification="failure",grpc_status="5"`},
			[]string{`status_code="200",classification="failure",error="body"`}},
	} {
		series := func(labels string) string { return c.metric + "{" + labels + "} 1" }
		for want, all := range map[[2]int64][]string{{0, 0}: append(c.successes, c.stable), {0, 1}: c.clientErrors, {1, 0}: c.errors} {
			for _, labels := range all {
				_, sample := count(t, spec.Metrics{}, series(c.stable), series(labels))
				assert.Equal(t, judge.Tally{Requests: 1, Bad: want[0]}, sample.Errors, series(labels))
				assert.Equal(t, want[1], sample.ClientErrors, series(labels))
			}
		}
	}
}

func TestUnknownStatusThatStableGivesTooIsNoSuccessAndThePlanSaysSo(t *testing.T) {
	const text = `http_requests_total{status="ok"} 7
		http_requests_total{status="deferred"} 3`
	family, sample := count(t, spec.Metrics{}, text, text)
	assert.Equal(t, judge.Tally{Requests: 10}, sample.Errors)
	assert.EqualValues(t, 3, sample.ClientErrors)
	assert.Contains(t, family.Meaning, "deferred")
}

func TestStatusWithAnAddressInItStaysOutOfThePlan(t *testing.T) {
	const text = `http_requests_total{status="ok"} 7
		http_requests_total{status="no ann@example.com"} 3`
	family, sample := count(t, spec.Metrics{}, text, text)
	assert.EqualValues(t, 3, sample.Errors.Bad)
	assert.NotContains(t, family.Meaning, "ann@")
}

func TestFailuresNameStatusesAndRoutes(t *testing.T) {
	for library, want := range map[string][]spec.FailedRequests{
		"echo": {{Status: "404", Route: "/cart", Count: 1}, {Status: "500", Route: "/pay", Count: 2}},
		"rack": {{Status: "404", Route: "/cart", Count: 1}, {Status: "exception", Count: 2}},
	} {
		family, _ := count(t, spec.Metrics{}, pageOf(t, library), "")
		assert.ElementsMatch(t, want, family.Counter().failures(parse(t, pageOf(t, library), survey()).series), library)
	}
}

func TestRacksExceptionsCountThoughStableHasRaisedNone(t *testing.T) {
	_, sample := count(
		t,
		spec.Metrics{},
		`http_server_requests_total{code="200"} 5`,
		`http_server_exceptions_total{exception="KeyError"} 4`,
	)
	assert.Equal(t, judge.Tally{Requests: 4, Bad: 4}, sample.Errors)
}
