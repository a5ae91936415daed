// Package datadog asks Datadog's API for the points of a query, and says how soon its rate limit allows the next.
package datadog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	timeout, maxAnswerBytes = 10 * time.Second, 16 << 20
	// A 429 that does not say when the limit resets is waited out for this long.
	unknownReset, longestReset = time.Minute, time.Hour
)

// Client is for one site.
type Client struct {
	URL, APIKey, AppKey string
	Transport           http.RoundTripper
}

// Series has only complete points, oldest first. It may have none yet.
type Series struct {
	// Scope has its tags.
	Scope  string
	Points []Point
}

// Point covers the time that begins at From.
type Point struct {
	From  time.Time
	Value float64
}

// Answer comes with an error too.
type Answer struct {
	Series []Series
	// Wait is the least time until the next query.
	Wait time.Duration
}

type body struct {
	Status string   `json:"status"`
	Error  string   `json:"error"`
	Errors []string `json:"errors"`
	Series []series `json:"series"`
}

type series struct {
	Scope string `json:"scope"`
	// Interval is in seconds. Each point is a time in milliseconds and a value, which may be null.
	Interval float64       `json:"interval"`
	Points   [][2]*float64 `json:"pointlist"`
}

// Query follows no redirect, which would take the keys to another address.
func (c Client) Query(ctx context.Context, query string, from, to time.Time) (answer Answer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	parameters := url.Values{"query": {query}, "from": {fmt.Sprint(from.Unix())}, "to": {fmt.Sprint(to.Unix())}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(c.URL, "/")+"/api/v1/query?"+parameters.Encode(), nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("DD-API-KEY", strings.TrimSpace(c.APIKey))
	request.Header.Set("DD-APPLICATION-KEY", strings.TrimSpace(c.AppKey))
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return answer, fmt.Errorf("the Datadog API at %s gives no answer: %w", c.URL, err)
	}
	defer func() { _ = response.Body.Close() }() // it is only read
	answer.Wait = waitAfter(response)
	all, err := readSeries(response)
	if err != nil {
		return answer, fmt.Errorf("the Datadog API at %s: %w", c.URL, err)
	}
	for _, one := range all {
		answer.Series = append(answer.Series, one.complete(to))
	}
	return answer, nil
}

func readSeries(response *http.Response) ([]series, error) {
	var read body
	unreadable := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&read)
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests:
		return nil, errors.New("its rate limit is used up, so Serin waits for that to reset")
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return nil, fmt.Errorf("it answered %s: check both keys, the scope timeseries_query, and that the url is your site's", response.Status)
	case code != http.StatusOK:
		return nil, errors.New(strings.TrimSpace("it answered " + response.Status + " " + strings.Join(read.Errors, "; ")))
	case unreadable != nil:
		return nil, fmt.Errorf("its answer cannot be read: %w", unreadable)
	case read.Status != "ok" || read.Error != "": // it may have some series all the same, and those are not the whole
		return nil, fmt.Errorf("the query has failed: %s", cmp.Or(read.Error, read.Status))
	default:
		return read.Series, nil
	}
}

// waitAfter leaves half of the remaining calls to others, as the limit may be the whole organisation's.
func waitAfter(response *http.Response) time.Duration {
	seconds, resetErr := strconv.Atoi(response.Header.Get("X-RateLimit-Reset"))
	remaining, remainingErr := strconv.Atoi(response.Header.Get("X-RateLimit-Remaining"))
	reset := time.Duration(min(float64(seconds), longestReset.Seconds())) * time.Second
	switch throttled := response.StatusCode == http.StatusTooManyRequests; {
	case throttled && resetErr != nil:
		return unknownReset
	case throttled:
		return reset
	case resetErr != nil, remainingErr != nil:
		return 0
	default:
		return reset / time.Duration(max(remaining/2, 1))
	}
}

// complete never takes the newest point, since agents may still be sending its data.
func (s series) complete(now time.Time) Series {
	found := Series{Scope: s.Scope}
	points := slices.DeleteFunc(slices.Clone(s.Points), func(point [2]*float64) bool { return point[0] == nil || point[1] == nil })
	for _, point := range points[:max(len(points)-1, 0)] {
		from := time.UnixMilli(int64(*point[0]))
		if !from.Add(time.Duration(s.Interval * float64(time.Second))).After(now) {
			found.Points = append(found.Points, Point{From: from, Value: *point[1]})
		}
	}
	return found
}
