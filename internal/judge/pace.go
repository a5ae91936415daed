package judge

import "time"

const (
	// MaxPodReads is how many calls to pods one rollout may make in any ReadWindow.
	MaxPodReads = 40
	// ReadWindow is a little over a second, since calls arrive with some jitter.
	ReadWindow = 1050 * time.Millisecond
)

// ShortestPause spreads readings of so many pods evenly within that limit.
func ShortestPause(pods int) time.Duration {
	return ReadWindow / time.Duration(max(MaxPodReads/max(pods, 1), 1))
}
