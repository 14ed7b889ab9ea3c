// Package functions is the door through which functions/ reaches the handlers,
// which Go keeps from code outside shared/. It is no API for other programs.
package functions

import (
	"context"
	"log"

	"github.com/aws/aws-lambda-go/lambda"

	"ecsq/shared/internal/aws/platform"
	"ecsq/shared/internal/handlers/finalize"
	"ecsq/shared/internal/handlers/submit"
)

// StartSubmitter serves the Submitter function and never returns.
func StartSubmitter() { start(submit.New) }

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
