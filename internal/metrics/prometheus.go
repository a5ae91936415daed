package metrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

const queryTimeout = 10 * time.Second

// Prometheus is a connection to a Prometheus, or to another store with its query API. It must be closed.
type Prometheus struct {
	config    spec.Prometheus
	secrets   Secrets
	direct    *http.Transport
	transport http.RoundTripper
	client    storeClient
	api       promv1.API
	// Product names the server in errors.
	Product string
	// NoCache adds a parameter without which VictoriaMetrics answers as of half a minute ago. Try sets it if the store accepts it.
	NoCache  bool
	throttle throttle
}

// Connect sends no query. A Service without a namespace is looked for in the given one.
func Connect(client *kube.Client, direct *http.Transport, namespace string, config spec.Prometheus, secrets Secrets) (*Prometheus, error) {
	p := &Prometheus{config: config, secrets: secrets, direct: direct, Product: "Prometheus"}
	p.transport = p.direct
	if !hasLogin(config) { // the API server would not pass one on
		p.transport = &kube.Dispatcher{Client: client, Namespace: namespace, Direct: p.direct}
	}
	transport, err := p.logIn()
	if err != nil {
		return nil, err
	}
	apiClient, err := api.NewClient(api.Config{Address: config.URL, Client: &http.Client{Transport: transport, CheckRedirect: stay}})
	p.client = storeClient{apiClient, p}
	p.api = promv1.NewAPI(p.client)
	return p, err
}

// stay follows no redirect, which would take the secrets to another address.
func stay(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Close ends idle connections.
func (p *Prometheus) Close() { p.direct.CloseIdleConnections() }

// A sender sets the user's headers itself, since the library would read their files without asking Secrets.
type sender struct{ *Prometheus }

func (p sender) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, secret := range p.config.Headers {
		value, err := p.reader(secret).Fetch(request.Context())
		if err != nil {
			return nil, err
		}
		if !strings.EqualFold(name, "Authorization") || request.Header.Get(name) == "" { // a token or a password comes first
			request.Header.Set(name, value)
		}
	}
	response, err := p.transport.RoundTrip(request)
	if throttled, isThrottled := errors.AsType[*kube.ThrottledError](err); isThrottled { // a 429 from the API server makes Serin back off too
		return throttled.Response, nil
	}
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxPageBytes)
	}
	return response, err
}

// Try sends a first query, and waits a little for a store that is throttling.
func (p *Prometheus) Try(ctx context.Context) (err error) {
	const attempts = 3
	p.NoCache = true
	for range attempts {
		_, err = p.Query(ctx, "vector(1)")
		rejection, _ := errors.AsType[*promv1.Error](err)
		switch {
		case errors.Is(err, errThrottled):
		case rejection != nil && p.NoCache:
			p.NoCache = false
		default:
			return err
		}
	}
	return err
}

// Query returns an instant vector of numbers, or a scalar as one series. Any other result is an error.
func (p *Prometheus) Query(ctx context.Context, query string) (model.Vector, error) {
	result, err := p.rawQuery(ctx, query)
	if err != nil {
		return nil, err
	}
	switch result := result.(type) {
	case model.Vector:
		if slices.ContainsFunc(result, func(s *model.Sample) bool { return s.Histogram != nil }) {
			return nil, errors.New("the query gives a native histogram, and not a number: wrap it in histogram_quantile() or histogram_count()")
		}
		return result, nil
	case *model.Scalar:
		return model.Vector{{Value: result.Value, Timestamp: result.Timestamp}}, nil
	default:
		return nil, errors.New("the query gives a range, and not one value for each series: wrap it in rate() or max_over_time()")
	}
}

func (p *Prometheus) rawQuery(ctx context.Context, query string) (model.Value, error) {
	if err := p.throttle.wait(ctx); err != nil {
		return nil, p.explain(err)
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	result, warnings, err := p.api.Query(ctx, query, time.Time{}, promv1.WithTimeout(queryTimeout))
	return result, p.explain(cmp.Or(err, partialAnswer(warnings)))
}

// explain names the Prometheus in an error, and returns nil for nil.
func (p *Prometheus) explain(err error) error {
	if sent, ok := errors.AsType[*url.Error](err); ok {
		err = sent.Err // without the URL, which is named below
	}
	if unread, ok := errors.AsType[secretError](err); ok {
		err = unread.error
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", queryTimeout)
	}
	if err != nil {
		return fmt.Errorf("the %s at %s: %w", p.Product, p.config.URL, err)
	}
	return nil
}
