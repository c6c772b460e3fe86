/* Runs a small convolutional network on a test pattern, in static memory alone. */
#include <stdio.h>

#include "digits.h"

static _Alignas(DIGITS_WORKSPACE_ALIGNMENT) unsigned char workspace[DIGITS_WORKSPACE_SIZE];
static float image[DIGITS_INPUT0_ELEMENTS];
static float scores[DIGITS_OUTPUT0_ELEMENTS];

int main(void) {
  for (int i = 0; i < DIGITS_INPUT0_ELEMENTS; i++)
    image[i] = (float)(i % 17) / 16;

  int status = digits_run(image, scores, workspace);
  if (status != DIGITS_OK) {
    fprintf(stderr, "error: %s\n", digits_status_text(status));
    return 1;
  }
  for (int i = 0; i < DIGITS_OUTPUT0_ELEMENTS; i++)
    printf("%.7g\n", scores[i]);
  return 0;
}
