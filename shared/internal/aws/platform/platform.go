// Package platform names all that a function takes from the process it runs
// in. Handlers reach time, chance and concurrency only through it, which is
// what lets a seed replay a simulation of the same code.
package platform

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/sync/errgroup"
)

// CallTimeout bounds one HTTP exchange with AWS, so that a hung connection
// cannot use up an invocation.
const CallTimeout = 8 * time.Second

// Platform is a function's view of the world.
type Platform struct {
	AWS    aws.Config
	Getenv func(name string) string
	Log    io.Writer
	Clock  Clock
	// Random may be used from the bodies of Clock.Parallel.
	Random *rand.Rand
}

// Clock tells time and runs work side by side. A virtual clock runs one body
// at a time, so no lock may be held across Sleep, Parallel or an AWS call.
type Clock interface {
	Now() time.Time
	// Sleep returns after d, or with the context's error if that ends first.
	Sleep(ctx context.Context, d time.Duration) error
	// Parallel calls body(0) to body(n-1), at most width at once, and waits.
	Parallel(n, width int, body func(i int))
}

// FromProcess returns the platform of the running process.
func FromProcess(ctx context.Context) (Platform, error) {
	client := awshttp.NewBuildableClient().WithTimeout(CallTimeout)
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client))
	if err != nil {
		return Platform{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	return FromConfig(cfg), nil
}

// FromConfig is FromProcess for a caller that has its AWS configuration.
func FromConfig(cfg aws.Config) Platform {
	return Platform{
		AWS:    cfg,
		Getenv: os.Getenv,
		Log:    os.Stdout,
		Clock:  WallClock{},
		Random: rand.New(runtimeSource{}),
	}
}

// runtimeSource is the runtime's generator, which is safe for concurrent use.
type runtimeSource struct{}

func (runtimeSource) Uint64() uint64 { return rand.Uint64() }

// WallClock is real time and real goroutines.
type WallClock struct{}

// Now implements Clock.
func (WallClock) Now() time.Time { return time.Now() }

// Sleep implements Clock.
func (WallClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Parallel implements Clock.
func (WallClock) Parallel(n, width int, body func(i int)) {
	var group errgroup.Group
	group.SetLimit(width)
	for i := range n {
		group.Go(func() error {
			body(i)
			return nil
		})
	}
	_ = group.Wait() // no body returns an error
}
