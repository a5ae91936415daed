package connect

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
)

const awsTimeout = 10 * time.Second

// awsConfig is loaded once, as it caches the credentials and renews them.
var awsConfig = sync.OnceValues(func() (aws.Config, error) { return awsconfig.LoadDefaultConfig(context.Background()) })

// AWSCredentials is the value of spec.AWSCredentials for this process: what AWS's usual chain finds, in JSON.
func AWSCredentials() (string, error) {
	config, err := awsConfig()
	if err != nil {
		return "", fmt.Errorf("read AWS's settings: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), awsTimeout)
	defer cancel()
	credentials, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", fmt.Errorf("sigv4 finds no AWS credentials, so log in to AWS or set AWS_PROFILE: %w", err)
	}
	data, err := json.Marshal(credentials)
	return string(data), err
}
