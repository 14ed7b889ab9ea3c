// Package scenario has only tests: scenarios that run the real handlers on the
// embedded AWS, judged by what its ECS really ran.
package scenario
