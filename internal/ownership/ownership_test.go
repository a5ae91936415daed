package ownership_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/ownership"
)

func manages(manager, templateFields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply,
		FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:template":{` + templateFields + `}}}`),
	}
}

func TestFieldsGoBackToAllWhoHadThemAndNewOnesToTheMainOwner(t *testing.T) {
	owners, err := ownership.Of([]metav1.ManagedFieldsEntry{manages("updater", `"f:image":{}`), manages("helm", `"f:image":{},"f:name":{}`)},
		"spec", "template")
	require.NoError(t, err)

	entries, changed, err := owners.HandBack([]metav1.ManagedFieldsEntry{
		manages("helm", `"f:name":{}`), manages("serin", `"f:env":{},"f:image":{}`),
	})

	require.NoError(t, err)
	assert.True(t, changed)
	assert.ElementsMatch(t,
		[]metav1.ManagedFieldsEntry{manages("helm", `"f:env":{},"f:image":{},"f:name":{}`), manages("updater", `"f:image":{}`)}, entries)
	_, changed, err = owners.HandBack(entries)
	require.NoError(t, err)
	assert.False(t, changed, "a second attempt has nothing to do")
}
