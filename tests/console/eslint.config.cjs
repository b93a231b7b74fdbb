// A CommonJS file, so that NODE_PATH can point it at the packages under target/.
const { configs } = require("@eslint/js");
const { browser } = require("globals");

const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

module.exports = [
  { ignores: ["**/vendor/"] },
  configs.recommended,
  {
    languageOptions: { globals: browser },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-alert": "error",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...parsesMarkup.map((property) => ({ property }))],
      "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "prefer-const": "error",
    },
  },
];
