// Package notify tells Slack, Teams, Discord, any webhook and the Deployment's Events how a rollout is going.
package notify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// Send follows no redirect. Its errors never hold the address, which may be a secret.
func Send(ctx context.Context, transport http.RoundTripper, address string, format spec.NoticeFormat, notice spec.Notice) error {
	target, err := url.Parse(strings.TrimSpace(address))
	if err != nil || target.Host == "" {
		return errors.New("its address is not a URL")
	}
	body, err := encode(cmp.Or(format, spec.FormatFor(target)), notice)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("its address is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close() // it has nothing to read
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseFloat(response.Header.Get("Retry-After"), 64) // these services give no date
		return &ThrottledError{RetryAfter: min(max(time.Duration(seconds*float64(time.Second)), time.Second), maxRetryAfter)}
	case response.StatusCode/100 != 2:
		return fmt.Errorf("it answered %d", response.StatusCode)
	default:
		return nil
	}
}

// maxRetryAfter bounds how long a rollout that has ended waits for its notice.
const maxRetryAfter = 5 * time.Second

// ThrottledError is a 429 from a webhook.
type ThrottledError struct{ RetryAfter time.Duration }

func (*ThrottledError) Error() string { return "it answered 429" }
