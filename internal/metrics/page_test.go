package metrics

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

func TestOpenMetricsWithExemplarsAndTimestampsIsRead(t *testing.T) {
	const text = `# TYPE http_requests counter
		http_requests_total{code="200",path="/a b} # \"c\\"} 8 # {trace_id="4bf9"} 1 1700000000.123
		http_requests_total{code="500",path="/"} 2 1700000000.5 # {trace_id="00f0"} 1
		http_requests_created{code="200",path="/"} 1700000002.5
		http_requests_created{code="500",path="/"} 1700000001.5
		# TYPE http_request_duration_seconds histogram
		http_request_duration_seconds_bucket{le="0.1"} 7 # {trace_id="4bf9"} 0.05
		http_request_duration_seconds_bucket{le="+Inf"} 10
		http_request_duration_seconds_sum 2 1700000000.5
		process_start_time_seconds 1700000000.25
		# EOF`
	_, sample := count(t, spec.Metrics{}, text, text)
	assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, sample.Errors)
	assert.Equal(t, judge.Histogram{Bounds: []float64{0.1}, Within: []int64{7}, Count: 10, Sum: 2}, sample.Durations)
	assert.Equal(t, judge.Process{Started: 1700000000.25, FirstSeries: 1700000001.5}, sample.Process)
}

func TestBadLineSpoilsOnlyItsOwnMetric(t *testing.T) {
	const text = "not a metric at all {\nhttp_requests_total{code=\"200\"} 5\n"
	read, err := readText(strings.NewReader(text), survey())
	require.ErrorContains(t, err, "not in Prometheus's format")
	assert.Len(t, read.series, 1)
	assert.Len(t, parse(t, text, only([]string{"http_requests_total"})).series, 1)
}

func TestPageOfManyMetricsDoesNotCrowdOutTheRequests(t *testing.T) {
	var text strings.Builder
	for i := range 3 * pageSurveyed {
		fmt.Fprintf(&text, "stock_%d{item=\"%d\"} 1\n", i/seriesSurveyed, i)
	}
	text.WriteString(`http_requests_total{code="200"} 5`)
	family, _ := count(t, spec.Metrics{}, text.String(), "")
	assert.Equal(t, "http_requests_total", family.Requests)
}

type endless string

func (e endless) Read(data []byte) (int, error) {
	return copy(data, strings.Repeat(string(e), 500)), nil
}

func TestPageThatNeverEndsIsCutOff(t *testing.T) {
	for _, repeated := range []endless{"other 1\n", "one line"} {
		_, err := readText(repeated, only(nil))
		require.ErrorIs(t, err, errTooLarge)
	}
	_, err := readProtobuf(endless("one line"), expfmt.NewFormat(expfmt.TypeProtoDelim), only(nil))
	assert.ErrorIs(t, err, errTooLarge)
}

func TestProtobufThatClaimsAHugeMessageIsSpoilt(t *testing.T) {
	_, err := readProtobuf(bytes.NewReader(binary.AppendUvarint(nil, 1<<62)), expfmt.NewFormat(expfmt.TypeProtoDelim), survey())
	var malformed *syntaxError
	assert.ErrorAs(t, err, &malformed)
}
