package home

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheNewerOfTwoBuildsTakesOver(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	for _, pair := range [][2]Build{
		{{Version: "v1.9.0", Written: late}, {Version: "v1.10.0", Written: early}},
		{{Version: "v1.0.0", Written: early}, {Version: "(devel)", Written: late}},
		{{Format: 1, Version: "(devel)", Written: late}, {Format: 2, Version: "v2.0.0", Written: early}},
	} {
		assert.True(t, pair[1].newerThan(pair[0]), pair)
		assert.False(t, pair[0].newerThan(pair[1]), pair)
		assert.False(t, pair[0].newerThan(pair[0]), pair)
	}
}
