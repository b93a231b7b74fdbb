const { node } = require("globals");

module.exports = [...require("../../console/eslint.config.cjs"), { languageOptions: { globals: node } }];
