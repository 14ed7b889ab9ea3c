// Package external checks ecsq with tools that others wrote: moto, AWS's SAM
// translator and Lambda runtime emulator, and an IAM evaluator. The embedded AWS
// can only confirm what its authors believe; these can contradict it.
//
// The tests need no account and stay on loopback. They fail if a tool is missing:
//
//	bash .ci/tools
//	go test -tags external ./shared/internal/test/external
package external
