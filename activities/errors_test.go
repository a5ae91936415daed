package activities

import (
	"errors"
	"testing"

	"github.com/serin-rollouts/serin/internal/kube"

	"github.com/stretchr/testify/assert"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
)

func TestErrorReadsAsASentence(t *testing.T) {
	failed := Classify(kube.FailedTo("read shop", errors.New("no route to host")))

	assert.Equal(t, "Serin could not read shop: no route to host", CouldNot(failed))
	assert.Equal(t, "the call timed out", CouldNot(temporal.NewTimeoutError(enumspb.TIMEOUT_TYPE_START_TO_CLOSE, nil)))
}
