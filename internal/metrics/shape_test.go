package metrics

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/spec"
)

// pageOf gives a library's page. The pages were made up for these tests, in each library's shape, with fewer buckets.
func pageOf(t *testing.T, library string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + library + ".txt")
	require.NoError(t, err)
	return string(text)
}

func parse(t *testing.T, text string, keep filter) page {
	t.Helper()
	read, err := readText(strings.NewReader(text), keep)
	require.NoError(t, err)
	return read
}

func familyOf(t *testing.T, own spec.Metrics, text string) (*Family, error) {
	t.Helper()
	return recognise(parse(t, text, survey()), own, []probes.Probe{{Path: "/am-i-up"}, {Path: "/"}}, "/metrics")
}

// count recognises stable's page, and counts the canary's as a check does.
func count(t *testing.T, own spec.Metrics, stable, canary string) (family *Family, sample judge.Sample) {
	t.Helper()
	family, err := familyOf(t, own, stable)
	require.NoError(t, err)
	require.NotNil(t, family)
	family.Counter().Count(parse(t, canary, only(family.names())).series, &sample)
	return family, sample
}

// Each page has ten requests of users: seven good ones and a client error of 50 ms, and two errors of 800 ms.
// The rest must not count: probes, scrapes, calls to others and the runtime's metrics.
func TestEachLibraryIsReadAsItComes(t *testing.T) {
	for library, want := range map[string]struct {
		requests, durations, route string
		inFlight                   int64
	}{
		"promhttp":            {"shop_api_requests_total", "shop_api_request_duration_seconds", "", 3},
		"otelhttp":            {"", "http_server_request_duration_seconds", "http_route", 0},
		"echo":                {"echo_requests_total", "echo_request_duration_seconds", "url", 0},
		"gin":                 {"store_requests_total", "store_request_duration_seconds", "url", 0},
		"grpc-middleware":     {"grpc_server_handled_total", "grpc_server_handling_seconds", "grpc_method", 3},
		"grpc-go":             {"", "grpc_server_call_duration_seconds", "grpc_method", 0},
		"otelgrpc":            {"", "rpc_server_call_duration_seconds", "rpc_method", 0},
		"spring":              {"", "http_server_requests_seconds", "uri", 3},
		"quarkus":             {"", "http_server_requests_seconds", "uri", 3},
		"prometheus-net":      {"http_requests_received_total", "http_request_duration_seconds", "endpoint", 3},
		"otel-dotnet":         {"", "http_server_request_duration_seconds", "http_route", 3},
		"express-prom-bundle": {"", "http_request_duration_seconds", "", 0},
		"fastify":             {"", "http_request_duration_seconds", "route", 0},
		"otel-js-old":         {"", "http_server_duration", "http_route", 0},
		"otel-js-new":         {"", "http_server_request_duration", "http_route", 0},
		"flask":               {"", "flask_http_request_duration_seconds", "path", 0},
		"django": {
			"django_http_responses_total_by_status_view_method_total", "django_http_requests_latency_seconds_by_view_method", "view", 0,
		},
		"fastapi":   {"http_requests_total", "http_request_duration_seconds", "handler", 0},
		"starlette": {"starlette_requests_total", "starlette_request_duration_seconds", "path", 3},
		"yabeda":    {"rails_requests_total", "rails_request_duration_seconds", "controller", 0},
		"rack":      {"http_server_requests_total", "http_server_request_duration_seconds", "path", 0},
		"caddy":     {"", "caddy_http_request_duration_seconds", "", 3},
		"envoy":     {"envoy_http_downstream_rq_xx", "envoy_http_downstream_rq_time", "", 3},
		"istio":     {"istio_requests_total", "istio_request_duration_milliseconds", "", 0},
		"linkerd":   {"response_total", "response_latency_ms", "", 3},
		"unlisted":  {"acme_web_hits_total", "acme_web_hit_latency", "route", 0},
	} {
		t.Run(library, func(t *testing.T) {
			family, sample := count(t, spec.Metrics{}, pageOf(t, library), pageOf(t, library))
			if want.requests == "" {
				want.requests = want.durations + countSuffix
			}
			assert.Equal(t, want.requests, family.Requests)
			assert.Equal(t, want.durations, family.Durations)
			assert.EqualValues(t, want.route, family.Route)
			assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, sample.Errors)
			assert.EqualValues(t, 1, sample.ClientErrors)
			assert.Equal(t, want.inFlight, sample.InFlight)

			timed, seconds := 10, 2.0
			if library == "rack" { // it times no request that raised
				timed, seconds = 8, 0.4
			}
			assert.EqualValues(t, timed, sample.Durations.Count)
			assert.InDelta(t, seconds, sample.Durations.Sum, 1e-9)
			require.Equal(t, library == "spring" || library == "quarkus", family.MeanOnly)
			if !family.MeanOnly {
				require.Contains(t, sample.Durations.Bounds, 0.1)
				assert.EqualValues(t, 8, sample.Durations.Within[slices.Index(sample.Durations.Bounds, 0.1)])
			}
		})
	}
}

func TestWhatCountsNoRequestsOfUsersIsNotTakenForThemEvenAlone(t *testing.T) {
	for _, text := range []string{
		`http_requests_total{method="GET"} 10`,
		`http_requests_total{status="shipped"} 10`,
		"# TYPE http_requests_total gauge\n" + `http_requests_total{code="200"} 10`,
		`promhttp_metric_handler_requests_total{code="200"} 10`,
		`caddy_admin_http_requests_total{code="200",path="/load"} 10`,
		`http_errors_total{code="500"} 10`,
		`http_client_requests_seconds_count{status="200"} 10`,
		`httpclient_requests_sent_total{code="200"} 10`,
		`okhttp_requests_seconds_count{status="200"} 10`,
		`resilience4j_circuitbreaker_calls_seconds_count{kind="successful"} 10`,
		`rest_client_requests_total{code="200"} 10`,
		`grpc_client_handled_total{grpc_code="OK"} 10`,
		`api_requests_total{code="200",upstream="bank"} 10`,
		`shop_db_queries_total{status="ok"} 10`,
		`tasks_scheduled_execution_seconds_count{outcome="SUCCESS"} 10`,
		`shop_connections_total{port="200"} 10`,
	} {
		family, err := familyOf(t, spec.Metrics{}, text)
		require.NoError(t, err)
		assert.Nil(t, family, text)
	}
}

func TestUnitOfDurations(t *testing.T) {
	for _, c := range []struct {
		name, declared, bound string
		own                   spec.Unit
		seconds               float64
	}{
		{"http_request_duration_seconds", "", "500", "", 500},
		{"http_request_duration_ms", "", "50", "", 0.05},
		{"http_request_latency_us_by_route", "", "50", "", 0.00005},
		{"ms_orders_http_request_duration", "", "5", "", 5},
		{"shop_us_http_request_duration", "", "5", "", 5},
		{"http_request_duration", "", "5000", "", 5},
		{"http_request_duration", "ms", "50", "", 0.05},
		{"http_request_duration_seconds", "seconds", "50", spec.Milliseconds, 0.05},
	} {
		text := "# UNIT " + c.name + " " + c.declared + "\n" + c.name + `_count{code="200"} 1` + "\n" + c.name + `_bucket{le="` + c.bound + `"} 1`
		_, sample := count(t, spec.Metrics{Unit: c.own}, text, text)
		assert.Equal(t, []float64{c.seconds}, sample.Durations.Bounds, "%+v", c)
	}
}

func TestUsersOwnMetric(t *testing.T) {
	const text = `orders_total{result="shipped"} 7
		orders_total{result="lately shipped"} 1
		orders_total{result="late"} 2
		orders_total{result="lost"} NaN`
	_, sample := count(t, spec.Metrics{Requests: "orders_total", ErrorLabel: "result", ErrorValues: "lost|late"}, text, text)
	assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, sample.Errors)
}

func TestErrorValuesAreTakenAsPeopleWriteThemOrRefused(t *testing.T) {
	const stable, canary = `answers{rc="200"} 8`, "answers{rc=\"200\"} 8\nanswers{rc=\"503\"} 2"
	for _, values := range []string{"5xx", "5XX|429", "50x", "5..", "500|503"} {
		_, sample := count(t, spec.Metrics{Requests: "answers", ErrorLabel: "rc", ErrorValues: values}, stable, canary)
		assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, sample.Errors, values)
	}
	for _, values := range []string{">=500", "500-599", "500,503", "5"} {
		_, err := familyOf(t, spec.Metrics{Requests: "answers", ErrorLabel: "rc", ErrorValues: values}, stable)
		assert.ErrorContains(t, err, "matches none from 400 to 599", values)
	}
}

func TestDurationsMayBeNamedAloneAndMustBeThere(t *testing.T) {
	const text = "http_requests_total{code=\"200\"} 8\ndauer_bucket{le=\"0.1\"} 7\ndauer_bucket{le=\"+Inf\"} 8"
	family, _ := count(t, spec.Metrics{Durations: "dauer"}, text, text)
	assert.Equal(t, "dauer", family.Durations)
	_, err := familyOf(t, spec.Metrics{Durations: "daur"}, text)
	assert.ErrorContains(t, err, "no histogram or summary daur")
}

func TestOnlyTheSeriesWithTheUsersLabelsCount(t *testing.T) {
	const text = `calls_total{tenant="a",direction="outbound",code="200"} 8
		calls_total{tenant="a",direction="outbound",code="500"} 2
		calls_total{tenant="a",direction="inbound",code="500"} 40
		calls_total{tenant="ab",direction="outbound",code="500"} 40`
	for _, requests := range []string{"calls_total", ""} {
		_, sample := count(
			t,
			spec.Metrics{Requests: requests, Labels: map[string]string{"tenant": "a|b", "direction": "outbound"}},
			text,
			text,
		)
		assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, sample.Errors)
	}
}

func TestMetricThatIsNotAsTheUserDescribesItIsRefused(t *testing.T) {
	for advice, own := range map[string]spec.Metrics{
		"metrics.labels":     {Requests: "orders_total", ErrorLabel: "result", ErrorValues: "lost", Labels: map[string]string{"tennant": "a"}},
		"metrics.errorLabel": {Requests: "orders_total", ErrorLabel: "outcome", ErrorValues: "lost"},
		"errorValues":        {Requests: "orders_total"},
	} {
		_, err := familyOf(t, own, `orders_total{result="shipped",tenant="a"} 7`)
		var misnamed *MisnamedError
		require.ErrorAs(t, err, &misnamed, advice)
		assert.ErrorContains(t, err, advice)
	}
}

func TestNameOfTheScrapedPortIsNotTakenForThePathOfScrapes(t *testing.T) {
	const text = `http_requests_total{job="shop",endpoint="metrics",code="200"} 10`
	_, sample := count(t, spec.Metrics{}, text, text)
	assert.EqualValues(t, 10, sample.Errors.Requests)
}
