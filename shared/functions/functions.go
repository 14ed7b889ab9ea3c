// Package functions is the door through which functions/ reaches the handlers,
// which Go keeps from code outside shared/. It is no API for other programs.
package functions

import (
	"context"
	"log"

	"github.com/aws/aws-lambda-go/lambda"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/handlers/admit"
	"ecsq/shared/internal/handlers/finalize"
)

// StartSubmitter serves the Submitter function and never returns.
func StartSubmitter() { start(admit.New) }

// StartFinalizer serves the Finalizer function and never returns.
func StartFinalizer() { start(finalize.New) }

func start(build func(platform.Platform) (lambda.Handler, error)) {
	p, err := platform.FromProcess(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	handler, err := build(p)
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}
