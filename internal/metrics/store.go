package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

// After a 429, queries wait for a back-off that doubles each time, or for as long as Retry-After asks.
const minBackOff, maxBackOff = time.Second, time.Minute

var (
	errThrottled = errors.New("it answered 429 Too Many Requests, so Serin asks less often")
	errPartial   = errors.New("its answer is partial")
	// errNotImplemented is the API client's own error for a 501, which only its text would tell from other server errors.
	errNotImplemented = &promv1.Error{Type: promv1.ErrServer, Msg: "server error: 501"}
)

// storeClient handles what Thanos, VictoriaMetrics and other stores need, and Prometheus's own client does not offer.
type storeClient struct {
	api.Client
	store *Prometheus
}

func (c storeClient) URL(endpoint string, arguments map[string]string) *url.URL {
	address := c.Client.URL(endpoint, arguments)
	if c.store.NoCache {
		query := address.Query()
		query.Set("nocache", "1")
		address.RawQuery = query.Encode()
	}
	return address
}

func (c storeClient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	response, body, err := c.Client.Do(ctx, request)
	if err != nil {
		return response, body, err
	}
	if c.store.throttle.note(response) {
		return response, body, errThrottled
	}
	if response.StatusCode == http.StatusNotImplemented {
		return response, body, errNotImplemented
	}
	var answer struct {
		IsPartial bool `json:"isPartial"` // a cluster of VictoriaMetrics
	}
	if json.Unmarshal(body, &answer) == nil && answer.IsPartial {
		return response, body, errPartial
	}
	return response, body, nil
}

// partialAnswer returns an error for a warning that is not about the query itself. That is how Thanos reports a partial answer.
func partialAnswer(warnings promv1.Warnings) error {
	for _, warning := range warnings {
		if !strings.HasPrefix(warning, "PromQL ") {
			return fmt.Errorf("%w: %s", errPartial, warning)
		}
	}
	return nil
}

// isUnsupported reports whether the store does not support the request, as opposed to failing.
func isUnsupported(err error) bool {
	answer, answered := errors.AsType[*promv1.Error](err)
	return answered && (answer.Type != promv1.ErrServer || errors.Is(err, errNotImplemented))
}

// A throttle holds back all checks that share a store.
type throttle struct {
	mu      sync.Mutex
	backOff time.Duration
	until   time.Time
}

func (t *throttle) note(response *http.Response) (throttled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if response.StatusCode != http.StatusTooManyRequests {
		t.backOff = 0
		return false
	}
	t.backOff = min(max(2*t.backOff, minBackOff), maxBackOff)
	asked, _ := strconv.Atoi(response.Header.Get("Retry-After")) // without a number of seconds, the back-off alone counts
	t.until = time.Now().Add(max(t.backOff, min(time.Duration(asked)*time.Second, 2*maxBackOff)))
	return true
}

// wait fails at once if the back-off is longer than a query may take.
func (t *throttle) wait(ctx context.Context) error {
	t.mu.Lock()
	left := time.Until(t.until)
	t.mu.Unlock()
	if left > queryTimeout {
		return errThrottled
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(left):
		return nil
	}
}
