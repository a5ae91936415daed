package await

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHeartbeatsComeEarlyOnlyForNews(t *testing.T) {
	var headline, hint string
	began := time.Now()
	p := newPace(began, 12*time.Second, Options{Headline: func() string { return headline }, CancelHint: func() string { return hint }})
	assert.Equal(t, 12*time.Second, p.next(1).Sub(began))

	headline = "in doubt"
	assert.Equal(t, 505*time.Millisecond, p.next(1).Sub(began))
	assert.Equal(t, 12*time.Second, p.next(10_000).Sub(began), "a busy worker keeps to the slow pace")

	hint = "step 2"
	assert.Equal(t, began, p.next(10_000))

	p.sent(began)
	assert.Equal(t, 12*time.Second, p.next(1).Sub(began))
}

func TestHeartbeatsNeverComeLaterThanTheTimeoutAllows(t *testing.T) {
	began := time.Now()
	assert.Equal(t, 8*time.Second, newPace(began, 12*time.Second, Options{HeartbeatEvery: 8 * time.Second}).next(1).Sub(began))
	assert.Equal(t, 6*time.Second, newPace(began, 6*time.Second, Options{HeartbeatEvery: 8 * time.Second}).next(1).Sub(began))
}
